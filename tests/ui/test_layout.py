"""The layout in Chromium: on a laptop, on a phone and in a Space's iframe; zooming; and the keyboard."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import fusion
from fusion.registry import NIGHT, POLARIZATION
from tests.images import for_each_task, load_small_pair
from tests.ui.tab import Tab, click_fraction, write_images

MIN_TOUCH_PIXELS = 40
LIST_CONTROLS = """root => [...root.querySelectorAll("button, input, select, [tabindex]")]
    .filter(each => each.checkVisibility() && !each.disabled)"""


def list_small_targets(tab):
    """Return the HTML of each visible control whose target, or label for a checkbox, is too small to touch."""
    return tab.root.evaluate(f"""root => ({LIST_CONTROLS})(root).filter(each => {{
        const {{width, height}} = (each.closest(".checkbox") ?? each).getBoundingClientRect();
        return Math.min(width, height) < {MIN_TOUCH_PIXELS} - 0.01;
    }}).map(each => each.outerHTML)""")


def assert_image_fills_frame(root):
    image = root.locator(".picture img").last
    assert image.bounding_box() == pytest.approx(root.locator(".viewer .frame").bounding_box(), abs=1)
    aspect_ratios = image.evaluate("image => [image.naturalWidth / image.naturalHeight, image.width / image.height]")
    assert aspect_ratios[0] == pytest.approx(aspect_ratios[1], rel=0.01)


@for_each_task
def test_result_presets_and_sliders_fit_a_laptop(page, url, task, tmp_path):
    tab = Tab(page, url, task)
    tab.upload_files(0, write_images(tmp_path, **dict(zip(task.roles, load_small_pair(task), strict=True))))
    expect(tab.command).to_contain_text(f"{task.roles[0]}.png")
    page.evaluate("scrollTo(0, 0)")
    for model in task.models:
        tab.select_radio(model.title)
        for label in model.views.values():  # The model's own views arrive with its result, and can add a row.
            expect(tab.root.get_by_role("radio", name=label, exact=True)).to_be_attached()
        for element in tab.picture, tab.get_button("Natural"), *tab.sliders.all(), tab.download_button:
            expect(element).to_be_in_viewport(ratio=0.99)
    assert_image_fills_frame(tab.root)
    expect(tab.root.get_by_text(re.compile("λ|^loss")).filter(visible=True)).to_have_count(0)
    assert tab.command.evaluate(
        "code => code.scrollWidth <= code.clientWidth && code.scrollHeight <= code.clientHeight"
    )

    tab.click_button("Scores")
    scores = tab.root.locator(".scores")
    expect(scores).to_contain_text("Edge preservation")
    assert scores.bounding_box()["x"] + scores.bounding_box()["width"] < tab.images.last.bounding_box()["x"]
    tab.click_button("Close")
    expect(scores).to_be_hidden()


def test_phone_has_upload_and_examples_on_first_screen_and_large_targets(phone_page, url):
    for task, view in (NIGHT, "Heatmap"), (POLARIZATION, "DoLP"):
        tab = Tab(phone_page, url, task)
        for element in *tab.slots.all(), tab.root.locator(".examples button").first, tab.picture:
            expect(element).to_be_in_viewport(ratio=0.9)
        tab.select_radio(view)
        for panel in "Files", "Batch", "Examples":
            tab.open_panel(panel)
            assert not list_small_targets(tab)
        tab.root.locator(".video-example").first.tap()
        expect(tab.get_button("Render video")).to_be_enabled()
        assert not list_small_targets(tab)
        assert phone_page.evaluate("document.documentElement.scrollWidth") <= 390
        tab.sliders.last.scroll_into_view_if_needed()
        expect(tab.picture).to_be_in_viewport(ratio=0.9)

    phone_page.evaluate("scrollTo(0, 0)")
    box = tab.picture.bounding_box()
    session = phone_page.context.new_cdp_session(phone_page)
    for event_type, offset in ("touchStart", 10), ("touchMove", 20), ("touchMove", 60), ("touchEnd", None):
        points = [{"x": 250 + sign * offset, "y": box["y"] + 40} for sign in (-1, 1)] if offset else []
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    assert tab.images.last.bounding_box()["width"] > 2 * box["width"], "a pinch did not zoom"


def test_layout_is_stable_in_an_iframe_that_is_sized_to_its_content(page, url):
    host_path = Path(__file__).with_name("space_host.html")
    page.route(f"{url}/space", lambda route: route.fulfill(path=host_path))
    page.goto(f"{url}/space")
    app = page.frame_locator("#app")
    app.get_by_role("tab", name="Low-light").click()
    root = app.locator("#night")
    expect(root.locator(".picture img").last).to_be_visible()
    for width, max_height in (1366, 1000), (390, 2200), (1366, 1000):
        page.set_viewport_size({"width": width, "height": 768})
        # The iframe ends just below the content, and then stops changing.
        page.wait_for_function("""() => {
            const {contentDocument, clientHeight} = document.getElementById("app");
            const gap = clientHeight - contentDocument.getElementById("night").getBoundingClientRect().bottom;
            return gap >= 0 && gap < 100;
        }""")
        page.wait_for_timeout(300)
        heights = page.evaluate("heights")
        page.wait_for_timeout(300)
        assert page.evaluate("heights") == heights
        assert heights[-1] < max_height
        assert_image_fills_frame(root)
        assert root.locator(".picture").bounding_box()["width"] > 0.35 * width


def test_zoom_shows_full_size_pixels_and_pickers_zoom(page, url, tmp_path):
    paths = write_images(tmp_path, **dict(zip(NIGHT.roles, load_small_pair(NIGHT, 1500, 500), strict=True)))
    tab = Tab(page, url, NIGHT)
    tab.upload_files(0, paths)
    scene = NIGHT.prepare_scene(*paths)
    tab.wait_for_image(scene.preview().fuse().image)
    assert_image_fills_frame(tab.root)
    tab.click_button("100%")
    tab.wait_for_image(scene.fuse().image)
    box = tab.images.last.bounding_box()
    assert (box["width"], box["height"]) == pytest.approx((1500, 500), abs=1)
    tab.picture.drag_to(tab.picture, source_position={"x": 500, "y": 20}, target_position={"x": 400, "y": 50})
    assert tab.images.last.bounding_box() == pytest.approx(box | {"x": box["x"] - 100, "y": box["y"] + 30}, abs=1)
    tab.click_button("Fit")
    assert_image_fills_frame(tab.root)

    # At 1.5 times, about the center, the viewport's fraction 0.2 is the image's 0.3.
    tab.select_radio("Alignment")
    tab.root.locator(".picker").first.get_by_role("button", name="Zoom in").click()
    for viewport in tab.root.locator(".picker .viewport").all():
        click_fraction(viewport, 0.2, 0.5)
    alignment = fusion.Alignment.load(tab.download_file("Save alignment"))
    assert np.allclose(alignment.map_points([(300, 250)]), [(450, 250)], atol=8)


def test_keyboard_reaches_every_control_and_operates_the_image(page, url):
    tab = Tab(page, url, NIGHT)
    for panel, view in ("Examples", "Fused"), ("Files", "Hotspots"), ("Batch", "Alignment"):
        tab.open_panel(panel)
        tab.select_radio(view)
        expect(tab.root).not_to_have_attribute("data-fusing", "")
        expect(tab.root.locator(".picker:visible")).to_have_count(2 if view == "Alignment" else 0)
        # The arrow keys reach the other buttons of a radio group.
        control_count = tab.root.evaluate(f"""root => {{
            const controls = ({LIST_CONTROLS})(root).filter(each => each.type !== "radio" || each.checked);
            window.unvisited = new Set(controls);
            root.addEventListener("focusin", ({{target}}) => unvisited.delete(target));
            controls[0].focus();
            return controls.length;
        }}""")
        for _ in range(control_count):
            page.keyboard.press("Tab")
        assert page.evaluate("[...unvisited].map(each => each.outerHTML)") == []

    picker = tab.root.locator(".picker").first
    for key in "+", "ArrowRight", "Enter":
        picker.get_by_role("application").press(key)
    expect(picker.locator(".point")).to_have_text(["1"])
    expect(picker.get_by_role("button", name="Fit")).to_be_visible()
    picker.get_by_role("application").press("0")
    tab.select_radio("Fused")
    divider = tab.root.get_by_role("slider", name="Divider position")
    position = int(divider.get_attribute("aria-valuenow"))
    divider.press("ArrowRight")
    expect(divider).to_have_attribute("aria-valuenow", str(position + 4))
