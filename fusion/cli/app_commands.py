"""The `fusion app` and `fusion examples` commands."""

from pathlib import Path
from typing import Annotated

import typer

from fusion.cli.flags import Weights
from fusion.errors import InputError
from fusion.runtime import configure_process


def launch_app(
    examples: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Show the scenes under DIR as the examples.")
    ] = None,
    weights: Weights = None,
    host: Annotated[str | None, typer.Option(help="Default: GRADIO_SERVER_NAME, or 127.0.0.1.")] = None,
    port: Annotated[
        int | None, typer.Option(help="Default: GRADIO_SERVER_PORT, or the first free port from 7860.")
    ] = None,
) -> None:
    """Start the web app."""
    from fusion.ui import launch_app

    configure_process()
    launch_app(examples, weights, host, port)


def download_examples(
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Replaces raw.githubusercontent.com.")] = None,
) -> None:
    """Download real example scenes for the app from their authors' repositories."""
    from fusion.batch.executor import process_items
    from fusion.example_data.downloads import GITHUB_URL, download_collection, get_download_directory
    from fusion.example_data.real import EXAMPLE_COLLECTIONS

    configure_process()
    for collection in EXAMPLE_COLLECTIONS:
        print(f"{collection.url}\n  {collection.credit}", flush=True)
    base_url = mirror or GITHUB_URL
    error_lines = process_items(lambda collection: download_collection(collection, base_url), EXAMPLE_COLLECTIONS)
    if error_lines:
        raise InputError(*error_lines)
    print(f"The examples are in {get_download_directory()}, and the app shows them from its next start.")
