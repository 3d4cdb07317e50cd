"""Orientation fields, the representation in which a visible image and a thermal image are compared.

The two modalities share edges, but not their contrast or even its sign. So each image becomes a field of gradient
orientations with the angle doubled, in which an edge and its reverse are equal.
"""

import cv2
import numpy as np

from fusion.ops.color import rgb_to_gray
from fusion.ops.resize import resize_image

VISIBLE_LEVELS = (255 * np.linspace(0, 1, 256) ** 0.4).astype(np.float32)
"""A lookup table whose gamma amplifies the edges in a night image's shadows."""
THERMAL_LEVELS = np.arange(256, dtype=np.float32)
_WEAK_EDGE_ENERGY = 0.25
"""An edge has half weight when its squared magnitude is this fraction of the squared mean magnitude."""


def compute_gradients(plane: np.ndarray) -> list[np.ndarray]:
    """Return the float32 derivatives of `plane` along x and y."""
    return [cv2.Scharr(plane, cv2.CV_32F, order, 1 - order, scale=1 / 32) for order in (1, 0)]


def compute_orientation_field(plane: np.ndarray, sigma: float = 0) -> np.ndarray:
    """Return H x W x 2: the cosine and sine of twice the gradient's angle, weighted by up to 1, blurred by `sigma`."""
    dx, dy = compute_gradients(plane)
    xx = dx * dx
    yy = dy * dy
    energy = xx + yy
    weight = 1 / (energy + (_WEAK_EDGE_ENERGY * cv2.mean(cv2.sqrt(energy))[0] ** 2 + 1e-3))
    field = cv2.merge([(xx - yy) * weight, 2 * dx * dy * weight])
    # Subtract the local mean orientation, which correlates between any two street scenes.
    field -= cv2.blur(field, (19, 19))
    return cv2.GaussianBlur(field, (0, 0), sigma) if sigma else field


def compute_spectrum(field: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return the DFT of `field`, zero-padded to `shape`."""
    padding = 0, shape[0] - field.shape[0], 0, shape[1] - field.shape[1]
    return cv2.dft(cv2.copyMakeBorder(field, *padding, cv2.BORDER_CONSTANT), nonzeroRows=field.shape[0])


def correlate_spectra(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the circular cross-correlation of two fields, given their spectra. Element (0, 0) is for no shift."""
    return cv2.idft(cv2.mulSpectrums(first, second, 0, conjB=True), flags=cv2.DFT_SCALE)[..., 0]


class Pyramid:
    """The luma of a uint8 image, mapped through the lookup table `levels`, at successively halved sizes."""

    def __init__(self, image: np.ndarray, levels: np.ndarray) -> None:
        self.aspect_ratio = image.shape[1] / image.shape[0]
        step = max(1, int((image.shape[0] * image.shape[1]) ** 0.5 / 1000))
        luma = rgb_to_gray(np.ascontiguousarray(image[step // 2 :: step, step // 2 :: step]))
        self._planes = [cv2.LUT(luma, levels)]
        while min(self._planes[-1].shape) > 48:
            height, width = self._planes[-1].shape
            self._planes.append(resize_image(self._planes[-1], height // 2, width // 2))

    def resize_to_size(self, width: float, height: float) -> np.ndarray:
        """Return the float32 plane at about `width` x `height`."""
        shape = max(round(height), 8), max(round(width), 8)
        larger = [plane for plane in self._planes if plane.shape[0] >= shape[0] and plane.shape[1] >= shape[1]]
        return resize_image(larger[-1] if larger else self._planes[0], *shape)

    def resize_to_area(self, side: float, stretch: float = 1) -> np.ndarray:
        """Return the plane with an area of about `side` x `side`, and its height then multiplied by `stretch`."""
        return self.resize_to_size(side * self.aspect_ratio**0.5, side / self.aspect_ratio**0.5 * stretch)
