"""The app's private directory of uploads and results, and their expiry by age and by total size."""

import contextlib
import hashlib
import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path

import cv2
import gradio as gr
import numpy as np

from fusion.io.writing import encode_image, write_bytes
from fusion.ops.resize import limit_size
from fusion.tasks.scene import PREVIEW_SIDE
from fusion.ui.gradio_internals import get_upload_directory, unregister_files

RETENTION_SECONDS = 3600
"""The time from a file's last use to its expiry."""
MAX_BYTES = 8_000_000_000
THUMBNAIL_SIDE = 480
_CLEANUP_INTERVAL_SECONDS = 15
_DIRECTORY_PREFIX = "lumifuse-"
_SCRATCH_PREFIX = "scratch-"
_JPEG_PARAMETERS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 92),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


def publish_file(name: str, data: bytes) -> Path:
    """Store `data` where Gradio serves it, and return its path, which cannot be guessed without the data."""
    path = Path(get_upload_directory(), hashlib.sha256(data).hexdigest(), name)
    try:
        os.utime(path)
    except FileNotFoundError:
        write_bytes(path, data)  # Atomic: a browser may be fetching this file.
    return path


def encode_preview(image: np.ndarray, max_side: int = PREVIEW_SIDE) -> bytes:
    """Encode a uint8 image as JPEG, which has several times lower display latency than WebP or PNG."""
    return encode_image(limit_size(image, max_side), ".jpg", _JPEG_PARAMETERS)


def publish_preview(jpeg: bytes) -> str:
    """Publish the output of `encode_preview`, and return its path."""
    return str(publish_file("preview.jpg", jpeg))


@contextlib.contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Create a directory for one request. It never expires, but is deleted on exit or with the app's directory."""
    os.makedirs(get_upload_directory(), exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=_SCRATCH_PREFIX + secrets.token_hex(32), dir=get_upload_directory()
    ) as path:
        yield Path(path)


def publish_directory(stem: str, directory: Path) -> Path:
    """Publish the contents of `directory` as `<stem>.zip`, and return its path."""
    return Path(shutil.make_archive(str(Path(get_upload_directory(), secrets.token_hex(32), stem)), "zip", directory))


def publish_by_moving(path: Path, name: str) -> Path:
    """Move a file from a scratch directory to a new path that ends in `name` and cannot be guessed, and return that."""
    destination = Path(get_upload_directory(), secrets.token_hex(32), name)
    destination.parent.mkdir()
    return path.rename(destination)


def delete_expired_files(directory: Path, permanent_files: Collection[Path], max_bytes: int = MAX_BYTES) -> set[str]:
    """Delete expired files, and then the oldest until the rest fit in `max_bytes`. Return the deleted paths."""
    now = time.time()
    files = []
    for parent, _, names in os.walk(directory, topdown=False):
        if os.path.relpath(parent, directory).startswith(_SCRATCH_PREFIX):
            continue
        with contextlib.suppress(OSError):  # Another thread may be replacing a file.
            files += [(path.stat(), path) for name in names if (path := Path(parent, name)) not in permanent_files]
            if not names and parent != str(directory) and now - os.stat(parent).st_mtime > _CLEANUP_INTERVAL_SECONDS:
                os.rmdir(parent)
    total_bytes = 0
    counted_inodes = set()
    deleted_paths = set()
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        if status.st_ino not in counted_inodes:  # An upload and its hard links share their bytes.
            counted_inodes.add(status.st_ino)
            total_bytes += status.st_size
        if now - status.st_mtime > RETENTION_SECONDS or total_bytes > max_bytes:
            path.unlink(missing_ok=True)
            deleted_paths.add(str(path))
    return deleted_paths


@contextlib.contextmanager
def use_private_directory() -> Iterator[Path]:
    """Set Gradio's cache to a new directory, because other apps share the default. The directory is deleted on exit."""
    shared = Path(get_upload_directory())
    shared.mkdir(parents=True, exist_ok=True)
    # A running app touches its directory, so a stale one belongs to a killed process.
    for other in shared.glob(f"{_DIRECTORY_PREFIX}*"):
        with contextlib.suppress(OSError):
            if time.time() - other.stat().st_mtime > RETENTION_SECONDS:
                shutil.rmtree(other)
    with tempfile.TemporaryDirectory(prefix=_DIRECTORY_PREFIX, dir=shared, ignore_cleanup_errors=True) as directory:
        os.environ["GRADIO_TEMP_DIR"] = directory
        try:
            yield Path(directory)
        finally:
            os.environ["GRADIO_TEMP_DIR"] = str(shared)


def start_cleanup_thread(directory: Path, blocks: gr.Blocks) -> None:
    """Delete expired files periodically. Files that exist already belong to the initial page, and never expire."""
    permanent_files = set(directory.rglob("*"))

    def run_cleanup() -> None:
        while directory.exists():
            os.utime(directory)
            unregister_files(blocks, delete_expired_files(directory, permanent_files))
            time.sleep(_CLEANUP_INTERVAL_SECONDS)

    threading.Thread(target=run_cleanup, daemon=True).start()
