"""Start the app on loopback and connect a client or a browser, for benchmarks, tests and the README's screenshot."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradio_client import Client
from playwright.sync_api import Page, sync_playwright

from benchmarks.processes import find_free_port

_APP_COMMAND = (sys.executable, Path(__file__).parents[1] / "app.py")
_TIMEOUT_SECONDS = 120


def _wait_until_listening(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        if process.poll() is not None:
            raise RuntimeError(f"the app exited with status {process.returncode} before listening on port {port}")
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise TimeoutError(f"the app did not listen on port {port} within {_TIMEOUT_SECONDS} s")


@contextlib.contextmanager
def serve_app(
    directory: Path, *flags: str, program: Sequence[object] = _APP_COMMAND, port: int | None = None
) -> Iterator[tuple[str, int]]:
    """Run the app on loopback, and yield its URL and process ID.

    Args:
        directory: the working directory, which also receives Gradio's temporary files.
        flags: additional command-line arguments.
        program: the command to run. It must accept `--host` and `--port`.
        port: the default is a free port.
    """
    port = port or find_free_port()
    command = [*map(str, program), "--host", "127.0.0.1", "--port", str(port), *flags]
    environment = os.environ | {"GRADIO_TEMP_DIR": str(directory / "gradio"), "FUSION_WEIGHTS": ""}
    with subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            _wait_until_listening(process, port)
            yield f"http://127.0.0.1:{port}", process.pid
        finally:
            process.terminate()


def connect_client(url: str, download_directory: Path) -> Client:
    """Return a Gradio client for `url` that saves results in `download_directory`."""
    return Client(url, verbose=False, download_files=download_directory, analytics_enabled=False)


def find_chromium() -> str | None:
    """Return the executable that CHROMIUM names, or else Chromium or Chrome on PATH, or else None."""
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)


@contextlib.contextmanager
def open_page(url: str, ready_selector: str = ".picture img") -> Iterator[Page]:
    """Yield `url` in headless Chromium once `ready_selector` is visible. Other origins are blocked while it loads."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(_TIMEOUT_SECONDS * 1000)
        page.route(lambda request_url: not request_url.startswith(url), lambda route: route.abort())
        page.goto(url)
        page.locator(ready_selector).filter(visible=True).first.wait_for()
        page.unroute_all()  # Interception adds latency to every request.
        yield page
