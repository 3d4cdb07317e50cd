"""The app in real Chromium, used through its controls."""

import re
import shlex

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.serving import serve_app
from fusion import metrics
from fusion.cli import main
from fusion.io.writing import write_image
from fusion.registry import NIGHT, POLARIZATION
from fusion.ui.service import DRAFT_SIDE
from tests.images import compute_difference, for_each_task, list_example_files, load_small_pair
from tests.ui.gated_app import GATED_APP_COMMAND
from tests.ui.tab import PAGES, Tab, read_pixels, write_images


@for_each_task
def test_app_opens_on_quality_model(page, url, task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tab = Tab(page, url, task, model=None)
    expect(tab.root.get_by_role("radio", name="Quality")).to_be_checked()
    tab.wait_for_image(task.prepare_scene(*list_example_files(task)[0], model="quality").fuse().image)

    paths = write_images(tmp_path, **dict(zip(task.roles, load_small_pair(task, 321, 243), strict=True)))
    tab.upload_files(0, paths)
    tab.root.locator(".for-quality .parameter-denoise input").fill("2")
    tab.select_radio(task.get_model("quality").views["denoised"])
    result = task.prepare_scene(*paths, model="quality").fuse(denoise=2)
    tab.wait_for_image(result.image)
    tab.wait_for_image(result.views["denoised"], side=0)
    expect(tab.command).to_have_text(re.compile("--view denoised --set denoise=2 --model quality$"))
    assert np.array_equal(read_pixels(tab.download_file()), tab.run_command())


@for_each_task
def test_upload_slide_switch_views_and_download(page, url, task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = load_small_pair(task, 1501, 1003, index=1)
    paths = tmp_path / "my photo.png", tmp_path / "deep.tif"
    write_image(paths[0], first)
    cv2.imwrite(str(paths[1]), second.astype(np.uint16) * 200)
    scene = task.prepare_scene(*paths).preview()
    tab = Tab(page, url, task)

    tab.upload_files(0, paths[0])
    expect(tab.root.get_by_text(f"Still needed: {PAGES[task].slot_labels[1]}")).to_be_visible()
    tab.upload_files(1, paths[1])
    tab.wait_for_image(scene.fuse().image)
    expect(tab.root.locator(".slot img")).to_have_count(2)

    # Slider changes outpace the previews; the last value must be rendered.
    control = task.default_model.loss_weights[1]
    for position in (4, -4, 3, -2, 1, -3, 2, 2.75):
        tab.sliders.nth(1).fill(str(position))
    tab.sliders.nth(1).press("ArrowRight")
    result = scene.fuse({control.name: 8 * control.default})
    assert compute_difference(result.image, scene.fuse().image).mean() > 1
    tab.wait_for_image(result.image)
    expect(tab.root.locator(".readout:visible").nth(1)).to_have_text(f"{8 * control.default:g}")
    tab.show_losses()
    expect(tab.root.locator(".term-value:visible")).to_have_text([f"{term:.4f}" for term in result.losses.values()])
    tab.wait_for_image(result.image)

    tab.wait_for_image(result.views[task.roles[0]], side=0)
    tab.root.get_by_label("Wipe").uncheck()
    for name, view in reversed(PAGES[task].views.items()):
        if name in result.views:
            tab.select_radio(view.label)
            tab.wait_for_image(result.views[name])

    with page.expect_download() as download:
        tab.click_button("Download full-size PNG")
    words = shlex.split(tab.command.text_content())
    with pytest.raises(SystemExit, match="0"):
        main(words[1:])
    downloaded = read_pixels(download.value.path())
    assert downloaded.shape == first.shape
    assert np.array_equal(downloaded, read_pixels(download.value.suggested_filename))


@for_each_task
def test_slider_preview_bypasses_the_queue(page, url, task):
    tab = Tab(page, url, task)
    control = task.default_model.loss_weights[1]
    scene = task.prepare_scene(*list_example_files(task)[0])
    view = "contribution"
    tab.select_radio("Contribution")
    tab.wait_for_image(scene.fuse().views[view], side=0)
    page.route("**/queue/join*", lambda route: None)
    tab.sliders.nth(1).fill("3")
    result = scene.fuse({control.name: 8 * control.default})
    tab.wait_for_image(result.image)
    tab.wait_for_image(result.views[view], side=0)


def test_stale_preview_does_not_replace_the_latest(page, url):
    tab = Tab(page, url, NIGHT)
    scene = NIGHT.prepare_scene(*list_example_files(NIGHT)[0])
    with tab.hold_requests("render_preview") as held_routes:
        tab.sliders.first.fill("4")
        tab.wait_until(lambda: held_routes)
        tab.sliders.first.fill("-4")
    expect(tab.root).not_to_have_attribute("data-fusing", "")
    expect(tab.command).to_have_text(re.compile(r"visible=0\.125"))
    tab.wait_for_image(scene.fuse({"visible": 0.125}).image)


@for_each_task
def test_examples_presets_options_and_reset_update_the_result(page, url, task):
    tab = Tab(page, url, task)
    scenes = [task.prepare_scene(*pair) for pair in list_example_files(task)]
    tab.wait_for_image(scenes[0].fuse().image)
    expect(tab.root.get_by_text("Rendered, not a photograph")).to_be_visible()
    for index in (1, 0, 1, 0, 1):
        tab.root.locator(".examples button").nth(index).dispatch_event("click")
    tab.wait_for_image(scenes[1].fuse().image)
    for name, weights in task.default_model.presets.items():
        tab.click_button(name)
        tab.wait_for_image(scenes[1].fuse(weights).image)

    options = {control.name: control.high for control in task.default_model.options}
    tab.sliders.last.fill(str(task.default_model.options[0].high))
    if task is NIGHT:
        tab.root.get_by_role("checkbox", name="Remove street-lamp cast").check()
    tab.wait_for_image(scenes[1].fuse(weights, **options).image)
    tab.click_button("Reset")
    tab.wait_for_image(scenes[1].fuse().image)

    tab.click_button("Clear")
    expect(tab.root.get_by_role("button", name="Download")).to_be_disabled()
    tab.root.locator(".examples button").nth(1).click()
    expect(tab.images.last).to_be_visible()
    tab.wait_for_image(scenes[1].fuse().image)


@for_each_task
def test_paper_model_has_its_own_sliders_views_and_scores(page, url, task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pair = load_small_pair(task, 321, 243)
    method = task.get_model("paper")
    tab = Tab(page, url, task)
    for slot, image in enumerate(pair):
        write_image(tmp_path / f"{slot}.png", image)
        tab.upload_files(slot, tmp_path / f"{slot}.png")
    scene = task.prepare_scene(*pair, model="paper")
    fast = task.prepare_scene(*pair).fuse()
    tab.wait_for_image(fast.image)
    for label in method.views.values():
        expect(tab.root.get_by_role("radio", name=label)).to_have_count(0)

    tab.select_radio(method.title)
    tab.wait_for_image(scene.fuse().image)
    readouts = [f"{control.default:g}" for control in method.parameter_specs if not control.is_switch]
    expect(tab.root.locator(".readout:visible")).to_have_text(readouts)
    tab.sliders.nth(1).fill("4")
    result = scene.fuse({method.loss_weights[1].name: method.loss_weights[1].high})
    tab.wait_for_image(result.image)
    tab.show_losses()
    expect(tab.root.locator(".term-value:visible")).to_have_text([f"{t:.4f}" for t in result.losses.values()])
    for name, label in method.views.items():
        tab.select_radio(label)
        tab.wait_for_image(result.views[name], side=0)

    tab.click_button("Scores")
    score = getattr(metrics, f"score_{task.name}")
    table = tab.root.locator(".scores table")
    expect(table.locator("thead td")).to_have_text([method.title, "Fast", "Quality"])
    quality = task.prepare_scene(*pair, model="quality").fuse()
    expected = [f"{score(each.image, scene.first, scene.second)['SCD']:.3f}" for each in (result, fast, quality)]
    expect(table.locator("tr", has_text="SCD").locator("td")).to_have_text(expected)

    expect(tab.command).to_have_text(re.compile(f"-o 0-{name}.png --view {name} "))
    downloaded = read_pixels(tab.download_file())
    assert np.array_equal(downloaded, result.views[name])
    assert np.array_equal(downloaded, tab.run_command())

    tab.select_radio("Fast")
    tab.wait_for_image(fast.image)
    expect(tab.root.get_by_role("radio", name="Fused")).to_be_checked()
    expect(table).to_have_count(0)


def test_paper_slider_shows_a_draft_before_the_preview(page, url, tmp_path):
    pair = load_small_pair(NIGHT, DRAFT_SIDE + 40, 100)
    tab = Tab(page, url, NIGHT)
    tab.upload_files(0, write_images(tmp_path, a_vis=pair[0], a_ir=pair[1]))
    expect(tab.command).to_contain_text("a_vis.png")
    scene = NIGHT.prepare_scene(*pair, model="paper")
    with tab.hold_requests("queue/join") as held_routes:
        tab.select_radio("CDFFusion")
        tab.wait_until(lambda: held_routes)
        tab.sliders.nth(1).fill("4")
        tab.wait_for_image(scene.preview(DRAFT_SIDE).fuse({"infrared": 32}).image)
        expect(tab.root).to_have_attribute("data-fusing", "")
    result = scene.fuse({"infrared": 32})
    tab.wait_for_image(result.image)
    with tab.hold_requests("queue/join|render_draft"):  # Another view of the result needs neither.
        tab.select_radio("Reflectance")
        tab.wait_for_image(result.views["reflectance"], side=0)


def test_label_maps_are_validated_removed_and_cleared_with_their_pair(page, url, tmp_path):
    pair = load_small_pair(POLARIZATION, 321, 243)
    tab = Tab(page, url, POLARIZATION)
    labels = np.zeros((243, 321), np.uint8)
    labels[60:200, 80:300] = 9
    for name, image in zip(("s0", "dolp", "<b>marks"), (*pair, labels), strict=True):
        write_image(tmp_path / f"{name}.png", image)
    tab.upload_files(0, tmp_path / "s0.png")
    tab.upload_files(1, tmp_path / "dolp.png")
    tab.select_radio("SGPF-GAN")
    tab.select_radio("Regions")
    automatic, given = (POLARIZATION.prepare_scene(*pair, model="paper", labels=x).fuse() for x in (None, labels))
    tab.wait_for_image(automatic.views["regions"], side=0)

    def add_label_map(name):
        tab.pick_files("Add label map", tmp_path / name)

    add_label_map("s0.png")
    expect(tab.root.locator(".labels .error")).to_have_text(re.compile(r"^s0\.png: a label map .* distinct values"))
    for leave in (lambda: tab.click_button("Remove"), lambda: tab.upload_files(1, tmp_path / "dolp.png")):
        add_label_map("<b>marks.png")
        tab.wait_for_image(given.views["regions"], side=0)
        expect(tab.command).to_have_text(re.compile(r"--model paper --labels \S*marks\.png'?$"))
        leave()
        tab.wait_for_image(automatic.views["regions"], side=0)


def test_invalid_input_shows_error_and_page_recovers(page, url, tmp_path):
    first, second = load_small_pair(NIGHT)
    write_image(tmp_path / "photo.png", first)
    write_image(tmp_path / "narrow.png", second[::-1, :100])
    (tmp_path / "notes.png").write_text("words")
    tab = Tab(page, url, NIGHT)
    tab.upload_files(0, tmp_path / "photo.png")
    tab.upload_files(1, tmp_path / "notes.png")
    expect(tab.prompt).to_have_text(re.compile(r"^notes\.png: .*format"))
    tab.upload_files(1, tmp_path / "narrow.png")
    expect(tab.prompt).to_have_text(re.compile(r"^photo\.png is 161x123 and narrow\.png is 100x123"))
    tab.select_align("Resize")
    expect(tab.command).to_have_text(re.compile("--align resize$"))
    tab.wait_for_image(NIGHT.prepare_scene(first, second[::-1, :100], align="resize").fuse().image)


def test_examples_directory_is_listed(page, tmp_path):
    pair = load_small_pair(NIGHT, index=1)
    name = "<b>it's {{bold}} ${1}"
    for directory, image in zip(NIGHT.roles, pair, strict=True):
        write_image(tmp_path / "mine/street" / directory / f"{name}.png", image)
        (tmp_path / "mine/street" / directory / "!bad.png").write_text("words")
    with serve_app(tmp_path, "--examples", "mine", program=GATED_APP_COMMAND) as (url, _):
        tab = Tab(page, url, NIGHT)
        tab.wait_for_image(NIGHT.prepare_scene(*pair).fuse().image)
        expect(tab.root.locator(".examples")).to_have_text(name)
        expect(tab.root.get_by_text("Rendered, not a photograph")).to_have_count(0)
        assert shlex.split(tab.command.text_content())[2] == f"mine/street/visible/{name}.png"
