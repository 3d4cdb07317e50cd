"""Synthetic frames for the stream tests."""

import cv2
import numpy as np

from fusion.io.discovery import find_scenes
from fusion.ops.color import rgb_to_gray
from fusion.tasks.night.spec import NIGHT
from fusion.tasks.polarization.spec import POLARIZATION
from tests.images import apply_malus_law, load_small_pair, read_pixels

WIDTH, HEIGHT = 161, 123


def load_night_pair(index=0, width=WIDTH, height=HEIGHT):
    """Return a rendered visible image, and its H x W thermal image."""
    visible, thermal = load_small_pair(NIGHT, width, height, index)
    return visible, rgb_to_gray(thermal)


def load_training_pairs(data, count_per_set=2):
    """Yield evenly spaced pairs of each night training set, at 480 x 360."""
    for directory in sorted((data / "night/train").iterdir()):
        scenes = find_scenes([directory], NIGHT.roles).scenes
        for scene in scenes[:: len(scenes) // count_per_set][:count_per_set]:
            visible, thermal = (
                cv2.resize(read_pixels(path), (480, 360), None, 0, 0, cv2.INTER_AREA) for path in scene.files
            )
            yield visible, rgb_to_gray(thermal)


def load_polarization_pair(index=0, width=160, height=120):
    """Return a rendered S0 and DoLP."""
    return load_small_pair(POLARIZATION, width, height, index)


def convert_to_centikelvin(thermal):
    """Return 8-bit levels as a radiometric camera's uint16 values, for 5 °C to 35 °C."""
    return (27815 + thermal * (3000 / 255)).round().astype(np.uint16)


def build_angle_images(s0, dolp):
    """Return the four 12-bit H x W x 3 angle images of a display-encoded S0 and a DoLP."""
    linear = 4000 * (np.atleast_3d(s0) / 255 * np.ones(3)) ** 2.2
    images = apply_malus_law(linear, np.atleast_3d(dolp)[..., :1] / 400 + 0.1, 0.4)
    return [image.round().astype(np.uint16) for image in images]


def add_noise(image, generator, deviation):
    """Return `image` with Gaussian noise, in its own integer dtype."""
    noisy = image + deviation * generator.standard_normal(image.shape, np.float32)
    return noisy.round().clip(0, np.iinfo(image.dtype).max).astype(image.dtype)


def apply_colormap(plane, colormap=cv2.COLORMAP_INFERNO):
    """Return uint8 `plane` in false color, as RGB."""
    return cv2.applyColorMap(plane, colormap)[..., ::-1]


def draw_corner_disk(shape, progress, radius, glow):
    """Return the H x W opacity of a disk that has entered the top-left corner by `progress`, from 0 to 1.

    `radius` and `glow`, the deviation of its Gaussian edge, are fractions of the height.
    """
    ys, xs = np.indices(shape[:2], np.float32) / shape[0]
    center = (radius + 3 * glow) * (min(progress, 1) - 1) + 1.2 * radius * min(progress, 1)
    return np.exp(-0.5 * ((np.hypot(xs - center, ys - 1.2 * radius) - radius).clip(0) / glow) ** 2) * (progress > 0)


def add_hot_object(centikelvin, progress, radius=0.08):
    """Return `centikelvin` with an object of 300 °C that has entered the top-left corner by `progress`."""
    opacity = draw_corner_disk(centikelvin.shape, progress, radius, 0.003)
    return (centikelvin + opacity * (np.float32(57315) - centikelvin)).round().astype(np.uint16)


def add_headlight(visible, progress, radius=0.08):
    """Return `visible` with a saturated lamp and its glow, which have entered the top-left corner by `progress`."""
    opacity = draw_corner_disk(visible.shape, progress, radius, 0.1)
    opacity = opacity[..., None] if visible.ndim == 3 else opacity
    return (visible + opacity * (np.float32(np.iinfo(visible.dtype).max) - visible)).round().astype(visible.dtype)


def compute_distant_level(image):
    """Return the mean of a patch near the bottom-right corner."""
    height, width = image.shape[:2]
    return image[height * 6 // 8 : height * 7 // 8, width * 6 // 8 : width * 7 // 8].mean()


def compute_sharpness(image):
    """Return the mean absolute horizontal gradient, after a blur that removes most noise."""
    return abs(np.diff(cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0), axis=1)).mean()
