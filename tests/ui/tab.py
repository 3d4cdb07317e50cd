"""A page object for one of the app's tabs."""

import contextlib
import io
import re
import shlex
import time
from functools import cache

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from fusion.cli import main
from fusion.io.formats import decode_file
from fusion.io.image import read_image
from fusion.io.writing import write_image
from fusion.ui import night, polarization
from tests.images import compute_difference

PAGES = {page.task: page for page in (night.PAGE, polarization.PAGE)}
TIMEOUT_SECONDS = 60
RESET_SCRIPT = """(root, model) => {
    const click = selector => root.querySelectorAll(selector).forEach(element => element.click());
    click(`.model [value=${model}], [data-action=empty-batch], .inputs [role=tab]:first-child`);
    click(".wipe input:not(:checked), .show-terms :checked, .batch :checked");
    for (const input of root.querySelectorAll(":is(.parameter, .view-setting) input, [data-video=smoothing]")) {
        Object.assign(input, {value: input.defaultValue, checked: input.defaultChecked});
    }
    click("[data-action=clear], .examples button:first-child");
}"""


def write_images(directory, **images):
    """Write each image as `<keyword>.png`, and return the paths."""
    paths = [directory / f"{name}.png" for name in images]
    for path, image in zip(paths, images.values(), strict=True):
        write_image(path, image)
    return paths


def read_pixels(source):
    """Decode a path, or a file's content."""
    return (decode_file(source, "")[0] if isinstance(source, bytes) else read_image(source, "")).pixels


def click_fraction(element, x_fraction, y_fraction):
    """Click at fractions of the width and height of `element`."""
    expect(element).to_be_visible()
    box = element.bounding_box()
    element.click(position={"x": x_fraction * box["width"], "y": y_fraction * box["height"]})


class Tab:
    def __init__(self, page, url, task, model="fast"):
        """Open the tab of `task`, and select `model`. With None, the app's initial model stays selected.

        A page that already shows the app is reset through its controls, unless `model` is None.
        """
        self.page = page
        self.root = page.locator(f"#{task.name}")
        self.picture = self.root.locator(".picture")
        self.images = self.root.locator(".picture img")
        self.sliders = self.root.locator(".parameters input[type=range]:visible")
        self.command = self.root.locator(".command")
        self.prompt = self.root.locator(".prompt")
        self.slots = self.root.locator(".slot")
        self.active_options = self.root.locator(".active-options button")
        self.download_button = self.get_button("Download full-size PNG")
        if not model or page.url.rstrip("/") != url:
            page.goto(f"{url}/robots.txt")  # A small document of the app's origin.
            page.evaluate("sessionStorage.clear()")
            page.goto(url)
        page.get_by_role("tab", name=PAGES[task].title).click()
        expect(self.root.locator(".examples button").first).to_be_attached()
        if model:
            self.root.evaluate(RESET_SCRIPT, model)
        expect(self.root).not_to_have_attribute("data-fusing", "")
        expect(self.download_button).to_be_enabled()

    def upload_files(self, slot, paths):
        self.slots.nth(slot).locator("input").set_input_files(paths)

    def get_button(self, name):
        return self.root.get_by_role("button", name=name)

    def click_button(self, name):
        self.get_button(name).click()

    def open_panel(self, name):
        self.root.get_by_role("tab", name=name).click()

    def pick_files(self, button, paths):
        with self.page.expect_file_chooser() as chooser:
            self.click_button(button)
        chooser.value.set_files(paths)

    def download_file(self, button="Download full-size PNG"):
        with self.page.expect_download() as download:
            self.click_button(button)
        return download.value.path()

    def select_radio(self, name):
        self.root.get_by_role("radio", name=name, exact=True).first.check()

    def select_align(self, name):
        self.open_panel("Files")
        self.select_radio(name)

    def show_losses(self):
        self.root.locator(".show-terms:visible input").check()

    def enter_text(self, label, text):
        self.root.get_by_label(label, exact=True).fill(text)
        self.root.get_by_label(label, exact=True).press("Enter")

    def click_point(self, slot, x_fraction, y_fraction):
        picker = self.root.locator(".picker .viewport").nth(slot)
        click_fraction(picker, x_fraction, y_fraction)

    def run_command(self, read_output=read_pixels):
        """Run the command that is shown in the working directory, and return `read_output` of the file it writes."""
        expect(self.root).not_to_have_attribute("data-fusing", "")
        expect(self.command).not_to_have_text("")
        arguments = shlex.split(self.command.text_content())[1:]
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
        return read_output(arguments[arguments.index("-o") + 1])

    @contextlib.contextmanager
    def hold_requests(self, pattern):
        """Delay the requests whose URL or JSON body matches `pattern` until exit, as a slow link does. Yields them."""
        held_routes = []

        def handle_route(route):
            is_json = "json" in route.request.headers.get("content-type", "")
            if re.search(pattern, route.request.url + ((is_json and route.request.post_data) or "")):
                held_routes.append(route)
            else:
                route.fallback()

        self.page.route("**/gradio_api/**", handle_route)
        yield held_routes
        pattern = "(?!)"  # Removing the handler would release its routes in no defined way.
        for route in held_routes:
            route.continue_()

    def wait_until(self, condition, description="the condition"):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, f"timed out while waiting for {description}"
            self.page.wait_for_timeout(50)

    def wait_for_image(self, expected, side=1):
        """Wait until one side of the wipe shows `expected`, within the error of JPEG."""
        encoded = io.BytesIO()
        Image.fromarray(expected).convert("RGB").save(encoded, "JPEG", quality=92, subsampling=0)
        expected = np.asarray(Image.open(encoded))

        @cache
        def is_expected_image(url):
            response = self.page.request.get(url)
            shown = np.asarray(Image.open(io.BytesIO(response.body())).convert("RGB"))
            return shown.shape == expected.shape and compute_difference(shown, expected).mean() < 0.3

        self.wait_until(lambda: is_expected_image(self.images.nth(side).get_attribute("src")), "the expected image")
