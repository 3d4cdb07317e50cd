"""Chromium tests that previews, scores and downloads match the page's current files and settings."""

import re
import shlex
import shutil

import numpy as np
import pytest
from gradio_client import handle_file
from PIL import Image
from playwright.sync_api import expect

import fusion
from benchmarks.serving import connect_client
from fusion.evaluation.results import score_result
from fusion.io.writing import write_image
from fusion.registry import NIGHT, POLARIZATION
from tests.images import apply_malus_law, build_mosaic, for_each_task, list_example_files, load_small_pair
from tests.ui.tab import PAGES, Tab, read_pixels, write_images


def write_pair(task, directory, stem="a", index=0, size=(161, 123)):
    first, second = load_small_pair(task, *size, index=index)
    return write_images(directory, **{f"{stem}_{task.roles[0]}": first, f"{stem}_{task.roles[1]}": second})


def upload_pair(tab, task, paths):
    tab.upload_files(0, paths)
    result = task.prepare_scene(*paths).fuse()
    tab.wait_for_image(result.image)
    return result


def render_angles(index=0):
    s0, dolp = load_small_pair(POLARIZATION, 320, 240, index)
    return [image.astype(np.uint8) for image in apply_malus_law(s0, dolp[..., None] / 300, 1)]


@for_each_task
def test_scores_match_current_pair(page, server, task, tmp_path):
    tab = Tab(page, server.url, task)
    upload_pair(tab, task, write_pair(task, tmp_path, size=(200, 163)))
    table = tab.root.locator(".scores table")
    paths = write_pair(task, tmp_path, "b", index=1, size=(200, 163))
    fusion_count = server.count_fusions("paper")
    with server.block_model("paper"):
        tab.click_button("Scores")
        tab.wait_until(lambda: server.count_fusions("paper") > fusion_count)
        tab.root.locator(".examples button").nth(1).click()
        tab.wait_for_image(task.prepare_scene(*list_example_files(task)[1]).fuse().image)
        upload_pair(tab, task, paths)
        tab.root.evaluate("""root => new MutationObserver(() => {
            (root.shownScores ??= []).push(root.querySelector(".scores").textContent);
        }).observe(root.querySelector(".scores"), {childList: true})""")
        tab.click_button("Scores")
    expected = [
        score_result(task.prepare_scene(*paths, model=model).fuse())["SCD"] for model in ("fast", "quality", "paper")
    ]
    expect(table.locator("tr", has_text="SCD").locator("td")).to_have_text([f"{value:.3f}" for value in expected])
    assert len(tab.root.evaluate("root => root.shownScores")) == 1, "the first pair's late scores were shown"
    tab.sliders.first.fill("1")
    expect(table).to_have_count(0)


def test_server_restart_reports_missing_upload(page, server, tmp_path):
    tabs = {}
    for task in NIGHT, POLARIZATION:
        tabs[task] = Tab(page, server.url, task)
        upload_pair(tabs[task], task, write_pair(task, tmp_path))
    batch_status = tabs[POLARIZATION].root.locator(".batch-state")
    tabs[POLARIZATION].open_panel("Batch")
    tabs[POLARIZATION].pick_files("S0 files", write_pair(POLARIZATION, tmp_path, "b", index=1))
    expect(batch_status).to_contain_text("2 files")
    page.get_by_role("tab", name=PAGES[NIGHT].title).click()
    expect(tabs[NIGHT].download_button).to_be_enabled()
    server.restart()
    downloads = []
    page.on("download", lambda download: downloads.append(download))
    for task, tab in tabs.items():
        page.get_by_role("tab", name=PAGES[task].title).click()
        tab.download_button.click()
        expect(tab.prompt).to_have_text(f"a_{task.roles[0]}.png: the upload has expired. Upload it again")
        expect(tab.download_button).to_be_disabled()
    assert not downloads
    tab.pick_files("S0 files", write_pair(task, tmp_path, "c", size=(64, 48)))
    expect(batch_status).to_have_text(re.compile(r"^2 files.*Upload them again"))
    paths = write_pair(task, tmp_path)
    tab.upload_files(0, paths[0])
    expect(tab.prompt).to_contain_text("Still needed")
    tab.upload_files(1, paths[1])
    assert np.array_equal(read_pixels(tab.download_file()), task.prepare_scene(*paths).fuse().image)


def test_state_persists_after_disconnect_and_reload(page, url, tmp_path):
    task = POLARIZATION  # It is not the tab on which the page opens.
    tab = Tab(page, url, task)
    paths = write_pair(task, tmp_path)
    upload_pair(tab, task, paths)
    tab.open_panel("Files")
    tab.root.get_by_label("Encoding").select_option("linear")
    tab.select_radio("Contribution")
    expect(tab.command).to_have_text(re.compile("--view contribution --encoding linear"))

    def wait_for_state(model):
        control = task.get_model(model).loss_weights[1]
        result = task.prepare_scene(*paths, encoding="linear", model=model).fuse({control.name: 4 * control.default})
        tab.wait_for_image(result.image)
        tab.wait_for_image(result.views["contribution"], side=0)
        expect(tab.root).not_to_have_attribute("data-fusing", "")
        expect(tab.sliders.nth(1)).to_have_value("2")
        for name in "Contribution", task.get_model(model).title:
            expect(tab.root.get_by_role("radio", name=name)).to_be_checked()
        expect(tab.slots.locator(".name")).to_have_text([path.name for path in paths])
        expect(tab.root.get_by_label("Encoding")).to_be_visible()
        expect(tab.active_options).to_have_text(["Encoding: Linear"])

    page.context.set_offline(True)
    tab.sliders.nth(1).fill("2")
    expect(tab.root.get_by_text("No connection")).to_be_visible()
    expect(tab.download_button).to_be_disabled()
    page.context.set_offline(False)
    wait_for_state("fast")
    page.reload()
    wait_for_state("fast")

    # Gradio reloads the page when the connection of a queued request returns.
    tab.select_radio(task.get_model("paper").title)
    tab.sliders.nth(1).fill("2")
    wait_for_state("paper")
    page.context.set_offline(True)
    tab.download_button.click()
    expect(page.get_by_text("Connection to the server was lost")).to_be_visible()
    with page.expect_event("load"):
        page.context.set_offline(False)
    wait_for_state("paper")


@for_each_task
def test_download_is_disabled_while_an_upload_is_read(page, url, task, tmp_path):
    tab = Tab(page, url, task)
    for number, request in enumerate(("/upload", "assign_files_to_slots", "render_preview")):
        paths = write_pair(task, tmp_path, f"scene{number}", index=number % 2)
        with tab.hold_requests(request) as held_routes:
            tab.upload_files(0, paths)
            tab.wait_until(lambda: held_routes)
            expect(tab.download_button).to_be_disabled()
            expect(tab.get_button("Scores")).to_be_disabled()
            expect(tab.root.locator(".activity")).to_have_text(re.compile("Reading|Fusing"))
            expect(tab.command).to_have_text("")
        assert np.array_equal(read_pixels(tab.download_file()), task.prepare_scene(*paths).fuse().image)

    # A later example selection takes precedence over a pending upload.
    with tab.hold_requests("assign_files_to_slots") as held_routes:
        tab.upload_files(0, write_pair(task, tmp_path, "late"))
        tab.wait_until(lambda: held_routes)
        tab.root.locator(".examples button").nth(1).click()
        expect(tab.command).to_have_text(re.compile("fusion/examples/"))
    held_routes[0].request.response().finished()
    assert np.array_equal(
        read_pixels(tab.download_file()), task.prepare_scene(*list_example_files(task)[1]).fuse().image
    )


def test_full_queue_is_reported_and_the_download_can_be_repeated(page, url):
    tab = Tab(page, url, NIGHT)
    page.route("**/queue/join*", lambda route: route.fulfill(status=503, json={"detail": "Queue is full."}), times=1)
    tab.download_button.click()
    expect(tab.root.locator(".request-error")).to_contain_text("busy")
    assert np.array_equal(
        read_pixels(tab.download_file()), NIGHT.prepare_scene(*list_example_files(NIGHT)[0]).fuse().image
    )
    expect(tab.root.locator(".request-error")).to_be_hidden()


@for_each_task
def test_new_upload_marks_other_slot_as_stale(page, url, task, tmp_path):
    tab = Tab(page, url, task)
    old_paths = write_pair(task, tmp_path, "old")
    new_paths = write_pair(task, tmp_path, "new", index=1)
    upload_pair(tab, task, old_paths)
    tab.upload_files(0, new_paths[0])
    expect(tab.prompt).to_contain_text(f"{old_paths[1].name}, from the previous pair")
    expect(tab.slots.nth(1)).to_contain_text("Left from the previous pair")
    expect(tab.download_button).to_be_disabled()
    expect(tab.images).to_have_count(0)
    tab.pick_files("Replace it", new_paths[1])
    tab.wait_for_image(task.prepare_scene(*new_paths).fuse().image)

    [mirrored] = write_images(tmp_path, mirrored=read_pixels(new_paths[1])[:, ::-1])
    tab.upload_files(1, mirrored)
    expect(tab.slots.nth(0)).to_contain_text("Left from the previous pair")
    tab.click_button("Keep it")
    tab.wait_for_image(task.prepare_scene(new_paths[0], mirrored).fuse().image)


def test_thermal_range_persists_until_file_format_changes(page, url, tmp_path):
    tab = Tab(page, url, NIGHT)
    upload_pair(tab, NIGHT, write_pair(NIGHT, tmp_path))
    tab.open_panel("Files")
    tab.enter_text("Thermal range", "20 200")
    tab.root.get_by_label("Black-hot").check()
    tab.open_panel("Examples")
    tab.active_options.filter(has_text="Black-hot").click()
    paths = write_pair(NIGHT, tmp_path, "b", index=1)
    tab.upload_files(0, paths)
    tab.wait_for_image(fusion.fuse_night(*paths, thermal_range=(20, 200)).image)
    expect(tab.active_options).to_have_text(["Thermal range: 20 200"])
    expect(tab.active_options).to_be_visible()

    visible, thermal = load_small_pair(NIGHT)
    np.savetxt(tmp_path / "c_ir.csv", 15 + thermal / 10, "%.1f", ",")
    upload_pair(tab, NIGHT, [*write_images(tmp_path, c_vis=visible), tmp_path / "c_ir.csv"])
    expect(tab.active_options).to_have_count(0)
    expect(tab.root.locator(".slots-status")).to_contain_text("Thermal range")
    expect(tab.slots.nth(1).locator(".format")).to_contain_text("CSV")
    thumbnail = read_pixels(page.request.get(tab.slots.nth(1).locator("img").get_attribute("src")).body())
    assert np.corrcoef(thumbnail.ravel(), thermal.ravel())[0, 1] > 0.98


def test_mosaic_override_resets_on_new_upload(page, url, tmp_path):
    tab = Tab(page, url, POLARIZATION)
    first, second = write_images(
        tmp_path, **{f"{n}": load_small_pair(POLARIZATION, 160, 120, n)[0][..., 1] for n in (0, 1)}
    )
    tab.upload_files(0, first)
    expect(tab.prompt).to_contain_text("Still needed")
    tab.open_panel("Files")
    tab.select_radio("Mono")
    tab.wait_for_image(fusion.fuse_polarization(first, mosaic="mono").image)
    expect(tab.active_options).to_have_text(["Mosaic: Mono"])
    tab.upload_files(0, second)
    expect(tab.prompt).to_contain_text("Still needed")
    expect(tab.active_options).to_have_count(0)


def test_mosaics_and_angles_are_recognized_in_any_slot(page, url, tmp_path):
    tab = Tab(page, url, POLARIZATION)
    angles = render_angles()
    s0, mosaic, other_mosaic, angle = write_images(
        tmp_path,
        s0=load_small_pair(POLARIZATION, 320, 240)[0],
        raw=build_mosaic(angles, "mono"),
        raw2=build_mosaic(render_angles(1), "colour"),
        scene_I90=angles[2],
    )
    tab.upload_files(0, s0)
    tab.upload_files(1, mosaic)
    tab.wait_for_image(fusion.fuse_polarization(mosaic).image)
    expect(tab.slots.nth(0).locator(".format")).to_contain_text("mosaic")
    expect(tab.command).to_have_text("fusion polar raw.png -o raw-fused.png")

    tab.upload_files(0, [other_mosaic, mosaic])
    tab.wait_for_image(fusion.fuse_polarization(other_mosaic).image)
    expect(tab.root.locator(".slots-status")).to_contain_text("raw.png was not used: fuse both under Batch")

    tab.upload_files(0, s0)
    tab.upload_files(1, angle)
    expect(tab.prompt).to_have_text(re.compile(r"scene_I90\.png.*angle"))
    expect(tab.download_button).to_be_disabled()


def test_polarization_options_apply_to_result_and_command(page, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tab = Tab(page, url, POLARIZATION)
    angles = render_angles()
    tab.open_panel("Files")

    def check_result(path, **options):
        expected = fusion.fuse_polarization(path, **options).views["tinted"]
        tab.select_radio("AoLP tint")
        tab.wait_for_image(expected)
        assert np.array_equal(tab.run_command(), expected)

    [path] = write_images(tmp_path, raw=build_mosaic(angles, "colour"))
    tab.upload_files(0, path)
    tab.enter_text("Mosaic layout", "45 0 90 135")
    tab.root.get_by_label("Bayer pattern").select_option("BGGR")
    check_result(path, mosaic_layout="45,0,90,135", bayer_pattern="BGGR")

    [path] = write_images(tmp_path, tiles=np.vstack([np.hstack(angles[:2]), np.hstack(angles[2:])]))
    tab.upload_files(0, path)
    tab.select_radio("Tiled")
    check_result(path, mosaic="tiled")

    np.save("stack.npy", np.stack(angles[:3]))
    tab.upload_files(0, tmp_path / "stack.npy")
    tab.enter_text("Angles", "0°, 45°, 90°")
    check_result(tmp_path / "stack.npy", angles="0,45,90")
    expect(tab.slots.locator("img")).to_have_count(2)


def test_alignment_records_all_clicks_and_undo_reverts_load(page, url, tmp_path):
    tab = Tab(page, url, NIGHT)
    result = upload_pair(tab, NIGHT, write_pair(NIGHT, tmp_path, size=(400, 300)))
    tab.select_radio("Alignment")
    expect(tab.root.locator(".picker img")).to_have_count(2)
    with tab.hold_requests("."):
        for x, y in (0.2, 0.2), (0.7, 0.3), (0.4, 0.8):
            tab.click_point(0, x + 0.1, y)
            tab.click_point(1, x, y)
        expect(tab.root.locator(".point")).to_have_text(["1", "2", "3"] * 2)
    clicked = fusion.Alignment.load(tab.download_file("Save alignment"))
    assert np.allclose(clicked.map_points([(50, 50), (300, 250)]), [(90, 50), (340, 250)], atol=3)

    loaded = result.scene.alignment.mend([(100, 140)], [(100, 100)])
    loaded.save(tmp_path / "rig.json")
    (tmp_path / "broken.json").write_text("{")
    tab.pick_files("Load alignment", tmp_path / "broken.json")
    expect(tab.root.locator(".aligner .error")).to_have_text(re.compile(r"^broken\.json"))
    tab.pick_files("Load alignment", tmp_path / "rig.json")
    expect(tab.root.locator(".point")).to_have_count(0)
    assert np.allclose(fusion.Alignment.load(tab.download_file("Save alignment")).matrix, loaded.matrix)
    tab.root.get_by_text("Undo").click()
    expect(tab.root.locator(".point")).to_have_count(6)
    assert np.allclose(fusion.Alignment.load(tab.download_file("Save alignment")).matrix, clicked.matrix)
    tab.active_options.filter(has_text="Manual alignment").click()
    tab.wait_for_image(result.views["alignment"])


def test_label_map_of_the_wrong_size_is_rejected(page, url, tmp_path):
    tab = Tab(page, url, POLARIZATION)
    paths = write_pair(POLARIZATION, tmp_path)
    upload_pair(tab, POLARIZATION, paths)
    labels = np.zeros((123, 161), np.uint8)
    labels[30:90, 40:120] = 9
    wrong, right = write_images(tmp_path, wrong=labels.T, right=labels)
    tab.select_radio("SGPF-GAN")
    tab.pick_files("Add label map", wrong)
    expect(tab.root.locator(".labels .error")).to_have_text(re.compile(r"^wrong\.png.* 123x161"))
    tab.pick_files("Add label map", right)
    expect(tab.command).to_have_text(re.compile(r"--model paper --labels right\.png$"))
    tab.wait_for_image(fusion.fuse_polarization(*paths, model="paper", labels=right).image)


@for_each_task
def test_swapped_pair_names_the_slots_and_one_click_swaps_it(page, url, task, tmp_path):
    tab = Tab(page, url, task)
    paths = write_pair(task, tmp_path)
    if task is NIGHT:  # Equal names, so that only the content shows the order.
        paths = [write_images(tmp_path / path.stem, x=read_pixels(path))[0] for path in paths]
    tab.upload_files(0, paths[1])
    tab.upload_files(1, paths[0])
    for path, label in zip(paths[::-1], PAGES[task].slot_labels, strict=True):
        expect(tab.prompt).to_contain_text(f"{path.name} (in “{label}”)")
    tab.click_button("Swap")
    tab.wait_for_image(task.prepare_scene(*paths).fuse().image)


def test_fast_requests_complete_while_six_paper_requests_wait(page, server, tmp_path):
    paths = write_pair(NIGHT, tmp_path, size=(64, 48))
    files = list(map(handle_file, paths))
    client = connect_client(server.url, tmp_path)
    tab = Tab(page, server.url, NIGHT)
    fusion_count = server.count_fusions("paper")
    with server.block_model("paper"):
        jobs = [client.submit(*files, model="paper", api_name="/night") for _ in range(6)]
        tab.wait_until(lambda: all(job.status().code.name == "PROCESSING" for job in jobs))
        tab.select_radio("CDFFusion")
        tab.wait_until(lambda: server.count_fusions("paper") == fusion_count + 2)
        tab.select_radio("Fast")
        result = upload_pair(tab, NIGHT, paths)
        assert np.array_equal(read_pixels(tab.download_file()), result.image)
        path, _ = connect_client(server.url, tmp_path).predict(*files, api_name="/night")
        assert np.array_equal(read_pixels(path), result.image)
        assert not any(job.done() for job in jobs)
    expected = fusion.fuse_night(*paths, model="paper").image
    assert all(np.array_equal(read_pixels(job.result()[0]), expected) for job in jobs)


def test_command_uses_original_names_and_download_preserves_alpha(page, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tab = Tab(page, url, NIGHT)
    visible, thermal = load_small_pair(NIGHT)
    names = "Bob's (1) <b>& ${x} #50%.png", "--align resize, 20°.png"
    valid_mask = np.indices(thermal.shape)[1] > 40
    write_image(tmp_path / names[0], visible, valid_mask=valid_mask)
    write_image(tmp_path / names[1], thermal)
    for slot, name in enumerate(names):
        tab.upload_files(slot, tmp_path / name)
    tab.select_radio("Enhanced")
    expect(tab.slots.locator(".name")).to_have_text(names)
    expect(tab.slots.nth(0).locator(".format")).to_have_text(re.compile("^8-bit RGB PNG.*transparent"))
    expect(tab.command).to_have_text(re.compile("resize.*--view enhanced$"))
    with page.expect_download() as download:
        tab.download_button.click()
    output_name = "Bob's (1) <b>& ${x} #50%-enhanced.png"
    assert shlex.split(tab.command.text_content())[2:6] == [names[0], f"./{names[1]}", "-o", output_name]
    assert download.value.suggested_filename == re.sub("[<>]", "_", output_name)
    downloaded = np.asarray(Image.open(download.value.path()))
    assert np.array_equal(downloaded[..., 3] > 0, valid_mask)
    tab.run_command()
    assert np.array_equal(downloaded, np.asarray(Image.open(output_name)))


@pytest.fixture
def batch_tab(page, url):
    tab = Tab(page, url, POLARIZATION)
    tab.open_panel("Batch")
    return tab


def test_batch_accumulates_files_directories_and_zips(batch_tab, tmp_path):
    tab = batch_tab
    status = tab.root.locator(".batch-state")
    scenes = {}
    for name, index in ("first", 0), ("second", 1):
        images = dict(zip(("i0", "i45", "i90", "i135"), render_angles(index), strict=True))
        scenes[name] = write_images(tmp_path / name, **images)
        tab.pick_files("S0 files", scenes[name])
    expect(status).to_contain_text("8 files")
    scenes["directory"] = write_pair(POLARIZATION, tmp_path / "trip/day 1", "lake")
    tab.pick_files("S0 directory", tmp_path / "trip")
    scenes["zip"] = write_pair(POLARIZATION, tmp_path / "packed/site", "roof", index=1)
    tab.pick_files("S0 files", shutil.make_archive(tmp_path / "more", "zip", tmp_path / "packed"))
    expect(status).to_contain_text("12 files")
    (tmp_path / "broken.zip").write_text("text")
    tab.pick_files("S0 files", tmp_path / "broken.zip")
    expect(status).to_contain_text("Not added. broken.zip: cannot be extracted")
    tab.page.reload()
    expect(status).to_contain_text("12 files")

    shutil.unpack_archive(tab.download_file("Fuse all"), tmp_path / "results", "zip")
    outputs = {"first": "i.png", "second": "pick-2.png", "directory": "trip/day 1.png", "zip": "site.png"}
    for name, output in outputs.items():
        assert np.array_equal(read_pixels(tmp_path / "results" / output), fusion.fuse_polarization(*scenes[name]).image)
    expect(status).to_have_text("Fused 4.")


def test_batch_can_be_cancelled_and_run_again(batch_tab, server, tmp_path):
    tab = batch_tab
    status = tab.root.locator(".batch-state")
    pairs = [write_pair(POLARIZATION, tmp_path, name) for name in "abcdef"]
    for button, paths in zip(PAGES[POLARIZATION].batch_labels, zip(*pairs, strict=True), strict=True):
        tab.pick_files(button, paths)
    expect(status).to_contain_text("6 and 6 files")
    downloads = []
    tab.page.on("download", lambda download: downloads.append(download))
    fusion_count = server.count_fusions("fast")
    with server.block_model("fast"):
        tab.click_button("Fuse all")
        expect(status).to_have_text("Fusing 1 of 6…")
        tab.wait_until(lambda: server.count_fusions("fast") > fusion_count)
        with tab.page.expect_request("**/cancel"):
            tab.click_button("Cancel")
        expect(status).to_have_text("Cancelled.")
        # The response to /cancel waits for the blocked scene, so a later round trip stands for its arrival.
        tab.page.evaluate("fetch('gradio_api/app_id').then(response => response.text())")
    tab.wait_until(lambda: not list(server.directory.glob("gradio/*/scratch-*")), "the run's directory to be deleted")
    assert server.count_fusions("fast") < fusion_count + len(pairs)
    tab.download_file("Fuse all")
    expect(status).to_have_text("Fused 6.")
    assert len(downloads) == 1
