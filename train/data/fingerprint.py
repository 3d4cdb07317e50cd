"""Digests that detect changed input files on resume. They omit directory names, so a data set may be moved."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def hash_file_listing(paths: Sequence[Path]) -> str:
    """Return a digest of the names and sizes of `paths`. Checkpoints of version 0.4.1 hold only this one."""
    listing = [(path.name, path.stat().st_size if path.exists() else 0) for path in paths]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:12]


def _hash_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # Reading the scene reports the cause.
        return b""


def hash_file_contents(paths: Sequence[Path], worker_count: int) -> str:
    """Return a digest of every byte of `paths`, in their order, read by `worker_count` threads."""
    with ThreadPoolExecutor(worker_count) as executor:
        return hashlib.sha256(b"".join(executor.map(_hash_file, paths))).hexdigest()
