"""Select the downloaded examples that a Space may redistribute, and collect their files with credits and licenses."""

from collections.abc import Sequence

from fusion.example_data import DEPLOYED_DIRECTORY
from fusion.example_data.downloads import is_downloaded, read_example_files
from fusion.example_data.real import EXAMPLE_COLLECTIONS
from fusion.example_data.specs import ExampleCollection
from fusion.publishing.space_files import get_space_path
from fusion.publishing.templating import CARD_FILE, render_template


def select_collections() -> tuple[list[ExampleCollection], list[str]]:
    """Return the collections to deploy, and one line for the user on each decision."""
    selected = []
    lines = []
    for collection in EXAMPLE_COLLECTIONS:
        subject = f"the real examples of {collection.repo}"
        if not collection.license_path:
            if is_downloaded(collection):
                lines.append(f"Omit {subject}: their terms do not allow redistribution")
        elif is_downloaded(collection):
            selected.append(collection)
            lines.append(f"Include {subject}, with their credit and license")
        else:
            lines.append(f"Omit {subject}: files are missing or modified. To include them, run `fusion examples`")
    return selected, lines


def collect_example_files(collections: Sequence[ExampleCollection]) -> dict[str, bytes]:
    """Return the example files, licenses and credits page of `collections`, by path in the Space."""
    files = {path: content for collection in collections for path, content in read_example_files(collection).items()}
    if collections:
        files[CARD_FILE] = render_template("example_credits", collections=collections).encode()
    return {get_space_path(DEPLOYED_DIRECTORY / path): content for path, content in files.items()}
