"""Download the real examples, and read them back for redistribution."""

import os
from pathlib import Path

import platformdirs

from fusion.errors import InputError
from fusion.example_data.excerpts import extract_excerpt
from fusion.example_data.specs import ExampleCollection
from fusion.io.writing import write_bytes

GITHUB_URL = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30


def get_download_directory() -> Path:
    """Return the directory of the downloaded examples: FUSION_EXAMPLES, or else one in the user's data directory."""
    return Path(os.environ.get("FUSION_EXAMPLES") or platformdirs.user_data_path("lumifuse") / "examples").expanduser()


def download_collection(collection: ExampleCollection, mirror: str = GITHUB_URL) -> None:
    """Download the missing or modified files of `collection` from the base URL `mirror`, and write its excerpts.

    Raise `InputError` if a download fails or does not match its checksum; such a file is discarded.
    """
    import pooch

    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    directory = get_download_directory()
    for local_path, (remote_path, sha256) in collection.files.items():
        url = f"{mirror.rstrip('/')}/{collection.repo}/{collection.commit}/{remote_path}"
        destination = directory / local_path
        try:
            pooch.retrieve(url, sha256, destination.name, destination.parent, downloader=downloader)
        except OSError as error:
            cause = error.strerror or getattr(getattr(error, "response", None), "status_code", type(error).__name__)
            raise InputError(f"{url}: cannot be downloaded ({cause})") from None
        except ValueError:
            raise InputError(f"{url}: does not match its SHA-256 checksum {sha256}, and was discarded") from None
    for local_path, excerpt in collection.excerpts.items():
        write_bytes(directory / local_path, extract_excerpt(excerpt, directory))


def is_downloaded(collection: ExampleCollection) -> bool:
    """Return whether every file of `collection` is in the download directory and matches its checksum."""
    import pooch

    paths = {get_download_directory() / path: file.sha256 for path, file in collection.files.items()}
    return all(path.is_file() and pooch.file_hash(str(path)) == sha256 for path, sha256 in paths.items())


def read_example_files(collection: ExampleCollection) -> dict[str, bytes]:
    """Return the examples' files and the license of a downloaded `collection`, by path in the download directory.

    Excerpts have no checksums, so they are extracted again from the videos, which do.
    """
    directory = get_download_directory()
    paths = {path for example in collection.examples for path in example.paths} | {collection.license_path}
    contents = {path: (directory / path).read_bytes() for path in collection.files if path in paths}
    return contents | {path: extract_excerpt(excerpt, directory) for path, excerpt in collection.excerpts.items()}
