"""The rotation, mirroring and pixel aspect ratio with which a stored video frame is displayed."""

from typing import NamedTuple

import cv2
import numpy as np

from fusion.ops.resize import resize_image


class DisplayGeometry(NamedTuple):
    """The map from stored pixels to upright, square ones. The default is the identity."""

    orientation: int = 1
    """As in EXIF, 1 to 8."""
    x_scale: float = 1
    y_scale: float = 1
    """The factors on the stored width and height."""

    def transform_image(self, pixels: np.ndarray) -> np.ndarray:
        """Return stored `pixels` of any size as displayed. NumPy's copy of a rotated view takes ten times as long."""
        height, width = pixels.shape[:2]
        pixels = resize_image(pixels, round(height * self.y_scale), round(width * self.x_scale))
        pixels = cv2.transpose(pixels) if self.orientation > 4 else pixels
        flip_code = (None, 1, -1, 0)[(self.orientation - 1) % 4]
        return pixels if flip_code is None else cv2.flip(pixels, flip_code)

    def convert_to_stored_angle(self, degrees: np.ndarray) -> np.ndarray:
        """Return the angles in the stored frame of lines that are displayed at `degrees`. Their period is 180."""
        is_mirrored = self.orientation in (2, 4, 5, 7)
        return (-degrees if is_mirrored else degrees) + (90 if self.orientation > 4 else 0)


IDENTITY_GEOMETRY = DisplayGeometry()
