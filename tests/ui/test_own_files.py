"""Unregistered pairs, raw polarization and batches, in real Chromium."""

import re
import shlex
import zipfile

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

import fusion
from fusion.cli import main
from fusion.registry import NIGHT, POLARIZATION
from tests.images import apply_malus_law, build_mosaic, load_small_pair
from tests.ui.tab import Tab, read_pixels, write_images


def test_alignment_and_input_options_appear_in_the_command(page, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visible, thermal = load_small_pair(NIGHT, 400, 300)
    pair = (visible, 255 - np.roll(thermal, 25, axis=1))
    tab = Tab(page, url, NIGHT)
    tab.upload_files(0, write_images(tmp_path, a_vis=pair[0], a_ir=pair[1])[::-1])
    tab.wait_for_image(fusion.fuse_night(*pair).image)
    tab.select_align("Auto")
    tab.open_panel("Files")
    tab.root.get_by_label("Black-hot").check()
    limits = tab.root.get_by_label("Thermal range")
    limits.fill("warm")
    limits.press("Enter")
    expect(tab.prompt).to_contain_text("two finite numbers")
    limits.fill("-5 to 240")
    limits.press("Enter")
    result = fusion.fuse_night(*pair, align="auto", black_hot=True, thermal_range=(-5, 240))
    assert result.image.shape[1] < 380
    tab.wait_for_image(result.image)
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(tab.command.text_content())[1:])
    assert np.array_equal(read_pixels("a_vis-fused.png"), result.image)
    with zipfile.ZipFile(tab.download_file("Save aligned pair")) as archive:
        assert np.array_equal(read_pixels(archive.read("infrared/a_vis.png")), result.views["infrared"])


def test_points_set_an_alignment_that_is_saved_loaded_and_used_for_a_batch(page, url, tmp_path):
    visible = load_small_pair(NIGHT, 400, 300)[0]
    tab = Tab(page, url, NIGHT)
    fog = cv2.resize(np.array([[60, 90], [120, 200]], np.uint8), (100, 100))
    files = write_images(tmp_path, a_vis=visible, a_ir=fog, b_vis=visible[::-1], b_ir=fog, c_vis=visible)
    tab.upload_files(0, files[:2])
    expect(tab.prompt).to_contain_text("Load alignment")
    tab.select_radio("Alignment")

    def click_pixel(slot, x, y, size):
        tab.click_point(slot, (x + 0.5) / size[0], (y + 0.5) / size[1])

    click_pixel(0, 20, 20, (400, 300))
    tab.root.get_by_text("Undo").click()
    expect(tab.root.locator(".aligner")).to_contain_text("Click the same point")
    for x, y in (10, 10), (90, 15), (40, 90):
        click_pixel(0, 100 + 2 * x, 50 + 2 * y, (400, 300))
        click_pixel(1, x, y, (100, 100))
    expect(tab.command).to_have_text(re.compile(r"--align alignment\.json$"))
    saved = tab.download_file("Save alignment")
    assert np.allclose(fusion.Alignment.load(saved).matrix @ (50, 50, 1), (200, 150, 1), atol=3)
    result = fusion.fuse_night(visible, fog, align=fusion.Alignment.load(saved))
    assert np.allclose(result.image.shape[:2], 200, atol=8)
    tab.wait_for_image(result.views["alignment"])

    tab.select_align("Default")
    expect(tab.prompt).to_contain_text("Load alignment")
    tab.pick_files("Load alignment", saved)
    tab.wait_for_image(result.views["alignment"])

    tab.open_panel("Batch")
    tab.pick_files("Visible files", files)
    expect(tab.root.locator(".batch-state")).to_contain_text("5 files")
    with zipfile.ZipFile(tab.download_file("Fuse all")) as archive:
        assert sorted(archive.namelist()) == ["a.png", "b.png", "report.txt"]
        assert np.array_equal(read_pixels(archive.read("a.png")), result.image)
        assert archive.read("report.txt") == b"c_vis.png: no infrared file of the same name\n"
    expect(tab.root.locator(".batch-state")).to_contain_text("Fused 2, and skipped 1")


def test_mosaic_and_four_angles_are_complete_scenes(page, url, tmp_path):
    s0, dolp = load_small_pair(POLARIZATION, 320, 240)
    angles = [x.astype(np.uint8) for x in apply_malus_law(s0, dolp[..., None] / 300, 1)]
    tab = Tab(page, url, POLARIZATION)
    expect(tab.root.get_by_role("radio", name="AoLP", exact=True)).to_have_count(0)
    tab.upload_files(0, write_images(tmp_path, raw=build_mosaic(angles, "colour")))
    tab.wait_for_image(fusion.fuse_polarization(tmp_path / "raw.png").image)
    expect(tab.root.locator(".slot img")).to_have_count(2)

    tab.upload_files(1, write_images(tmp_path, i90=angles[2], i0=angles[0], i135=angles[3], i45=angles[1]))
    result = fusion.fuse_polarization(angles)
    tab.select_radio("AoLP")
    tab.wait_for_image(result.views["aolp"])
    tab.open_panel("Files")
    assert np.array_equal(read_pixels(tab.download_file("Save view")), result.views["aolp"])
    with zipfile.ZipFile(tab.download_file("Save Stokes")) as archive:
        assert np.array_equal(read_pixels(archive.read("s1/i90.tif")), result.scene.stokes.s1)

    tab.upload_files(0, write_images(tmp_path, s0=s0))
    expect(tab.root.get_by_text("Still needed: Polarization")).to_be_visible()
    tab.upload_files(1, write_images(tmp_path, dolp=dolp))
    tab.wait_for_image(fusion.fuse_polarization(s0, dolp).image)
    expect(tab.root.get_by_role("radio", name="Fused")).to_be_checked()


def test_flir_file_is_fused_as_complete_scene(page, url, data):
    path = data / "camera/flir-rjpeg-with-photo/FLIR_AX8.jpg"
    tab = Tab(page, url, NIGHT)
    tab.upload_files(1, path)
    tab.wait_for_image(fusion.fuse_night(path).image)
    expect(tab.command).to_have_text("fusion night FLIR_AX8.jpg -o FLIR_AX8-fused.png")
