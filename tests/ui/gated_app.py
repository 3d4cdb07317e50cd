"""The app with a file-based barrier in `Scene.fuse`, so that tests can block fusions deterministically."""

import sys
import time
from pathlib import Path

from fusion.cli import main
from fusion.runtime import pause_garbage_collection

with pause_garbage_collection():
    from fusion import ui
    from fusion.tasks.scene import Scene
    from fusion.video.streams import NightStream

GATED_APP_COMMAND = sys.executable, __file__
fuse = Scene.fuse
fuse_frame = NightStream.fuse_frame


def fuse_after_gate(scene, *arguments, **options):
    """Log the call in `<model>.calls`, and block while the file `<model>.gate` exists."""
    with open(f"{scene.model_spec.name}.calls", "a") as log:
        log.write(".")
    while Path(f"{scene.model_spec.name}.gate").exists():
        time.sleep(0.02)
    return fuse(scene, *arguments, **options)


def fuse_frame_slowly(stream, *arguments, **options):
    """Take at least 0.2 s per frame while the file `video.gate` exists."""
    if Path("video.gate").exists():
        time.sleep(0.2)
    return fuse_frame(stream, *arguments, **options)


if __name__ == "__main__":
    Scene.fuse = fuse_after_gate
    NightStream.fuse_frame = fuse_frame_slowly
    ui.warm_up_task = lambda *arguments: None  # The server of test_zerogpu_browser.py runs the warm-up.
    main(["app", *sys.argv[1:]])
