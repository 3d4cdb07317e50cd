"""Short videos for the app's tests."""

import numpy as np

from fusion.registry import NIGHT
from tests.images import load_small_pair
from tests.video.files import decode_clip, write_clip, write_gray_clip

FRAME_RATE = 10


def create_frames(task=NIGHT, frame_count=10):
    """Return the frames of both sources: an example that pans by 3 pixels per frame."""
    images = load_small_pair(task, 128, 96)
    return [[np.roll(image, 3 * index, 1) for index in range(frame_count)] for image in images]


def write_clips(directory, task=NIGHT, frame_count=10, names=("a.mp4", "b.mkv")):
    """Write `create_frames` as H.264 and as lossless gray, and return the two paths."""
    first, second = create_frames(task, frame_count)
    return [
        write_clip(directory / names[0], first, FRAME_RATE, options={"preset": "ultrafast"}),
        write_gray_clip(directory / names[1], second, FRAME_RATE),
    ]


def read_frames(path):
    return np.array(decode_clip(path)[1])
