"""A rendered pair, and views of it with known alignments."""

import cv2
import numpy as np

from fusion.registration.geometry import Transform
from fusion.registry import NIGHT
from tests.images import load_small_pair

NAMES = "a.jpg", "a.png"
VISIBLE, THERMAL = load_small_pair(NIGHT, 640, 480)
CROP = cv2.resize(THERMAL[60:420, 100:540], (220, 180), interpolation=cv2.INTER_AREA)
CROP_MATRIX = np.array([[2, 0, 100.5], [0, 2, 60.5], [0, 0, 1]])


def build_centered_transform(scale, distortion=0.0):
    margin = (1 - scale) / 2
    return Transform(np.array([[scale, 0, margin], [0, scale, margin], [0, 0, 1]]), distortion, 4 / 3)
