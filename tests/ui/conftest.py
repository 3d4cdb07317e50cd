import contextlib
import os
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.processes import find_free_port
from benchmarks.serving import find_chromium, serve_app
from tests.ui.gated_app import GATED_APP_COMMAND
from tests.ui.tab import TIMEOUT_SECONDS

# Chromium itself blocks other hosts, because `page.route` would disable its caches. GPU emulation only costs time.
_CHROMIUM_FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-gpu"]

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


class AppServer:
    """The app of gated_app.py, which the tests share."""

    def __init__(self, directory):
        self.directory = directory
        self.url = None
        self._port = find_free_port()
        self._process_stack = contextlib.ExitStack()

    def restart(self):
        self.stop()
        self.url, _ = self._process_stack.enter_context(
            serve_app(self.directory, program=GATED_APP_COMMAND, port=self._port)
        )

    def stop(self):
        self._process_stack.close()

    @contextlib.contextmanager
    def block_model(self, model):
        """Block every fusion with `model` that starts in this context, until it exits."""
        gate = self.directory / f"{model}.gate"
        gate.touch()
        try:
            yield
        finally:
            gate.unlink()

    def throttle_renders(self):
        """Limit night renders to 5 frames per second in this context."""
        return self.block_model("video")

    def count_renders(self):
        """Return the number of running renders, each of which has a scratch directory."""
        return len(list(self.directory.glob("gradio/*/scratch-*")))

    def count_fusions(self, model):
        log = self.directory / f"{model}.calls"
        return log.stat().st_size if log.exists() else 0


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = AppServer(tmp_path_factory.mktemp("app"))
    server.restart()
    yield server
    server.stop()


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture(scope="session")
def browser():
    path = find_chromium()
    if not path and not os.environ.get("CI"):
        pytest.skip("install Chromium, or set CHROMIUM to its path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_CHROMIUM_FLAGS)


@contextlib.contextmanager
def check_page(page):
    """Fail the test on a JavaScript error or a non-loopback request in this context."""
    errors = []

    def record_external_request(request):
        if not re.match(r"(blob:)?http://127\.0\.0\.1:", request.url):
            errors.append(request.url)

    def record_error(error):
        errors.append(error)

    page.set_default_timeout(1000 * TIMEOUT_SECONDS)
    page.on("request", record_external_request)
    page.on("pageerror", record_error)
    yield page
    page.remove_listener("request", record_external_request)
    page.remove_listener("pageerror", record_error)
    page.unroute_all(behavior="ignoreErrors")
    assert not errors


@pytest.fixture(scope="session")
def shared_page(browser):
    return browser.new_page()


@pytest.fixture
def page(shared_page):
    """The page that the tests share, with a 1366x768 viewport. Loading the app costs more than most tests."""
    shared_page.set_viewport_size({"width": 1366, "height": 768})
    shared_page.context.set_offline(False)
    with check_page(shared_page):
        yield shared_page


@pytest.fixture
def phone_page(browser):
    """A new page with a 390x664 viewport and a touch screen."""
    options = {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}
    with browser.new_page(**options) as page, check_page(page):
        yield page
