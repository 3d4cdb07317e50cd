"""The thermal and polarization views in Chromium: their settings, point readings and input options."""

import numpy as np
from playwright.sync_api import expect

import fusion
from fusion.registry import NIGHT, POLARIZATION
from tests.images import apply_malus_law, build_mosaic, load_small_pair
from tests.io.radiometric_files import build_flir_jpeg, convert_to_counts
from tests.ui.tab import Tab, click_fraction, read_pixels, write_images


def test_flir_file_has_heatmap_hotspots_readings_and_emissivity(page, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visible, _ = load_small_pair(NIGHT, 200, 150)
    temperatures = np.full((150, 200), 38.0)
    temperatures[30:50, 120:140] = 85
    paths = *write_images(tmp_path, panel_vis=visible), tmp_path / "panel_ir.jpg"
    paths[1].write_bytes(build_flir_jpeg(convert_to_counts(temperatures), visible))
    tab = Tab(page, url, NIGHT)
    tab.open_panel("Files")
    for control in tab.root.get_by_label("Emissivity"), tab.root.get_by_label("Colormap"), tab.get_button("Save temp"):
        expect(control).to_be_hidden()
    click_fraction(tab.picture, 0.5, 0.5)
    expect(tab.picture.locator(".point")).to_contain_text("gray levels")

    tab.upload_files(0, paths)
    tab.select_radio("Heatmap")
    tab.select_radio("Turbo")
    expected = fusion.fuse_night(*paths, colormap="turbo").views["heatmap"]
    tab.wait_for_image(expected)
    assert np.array_equal(tab.run_command(), expected)
    expect(tab.picture.locator(".point")).to_have_count(0)

    tab.select_radio("Hotspots")
    tab.enter_text("Threshold", "60")
    tab.enter_text("Emissivity", "0.7")
    tab.enter_text("Reflected temperature", "30 °C")
    result = fusion.fuse_night(*paths, hotspot_threshold=60, emissivity=0.7, reflected_temperature=30)
    tab.wait_for_image(result.views["hotspots"])
    assert np.array_equal(read_pixels(tab.download_file()), tab.run_command())
    values = result.scene.temperatures
    assert np.array_equal(read_pixels(tab.download_file("Save temperatures")), values)

    y, x = np.argwhere(values == values.max()).mean(axis=0) / values.shape
    click_fraction(tab.picture, x, y)
    click_fraction(tab.picture, 0.1, 0.8)
    readings = [f"A {values.max():.1f} °C", f"B {values.min():.1f} °C", f"A \N{MINUS SIGN} B {np.ptp(values):+.1f} °C"]
    expect(tab.root.locator(".probe b")).to_have_text(readings)

    np.savetxt("alone.csv", temperatures, "%.1f", ",", header="Unit: °C", comments="", encoding="utf-8")
    tab.click_button("Clear points")
    tab.root.locator("[data-action=clear]").click()
    tab.select_radio("Fused")
    tab.upload_files(0, tmp_path / "alone.csv")
    tab.wait_for_image(fusion.fuse_night("alone.csv", colormap="turbo").views["heatmap"])
    expect(tab.root.get_by_role("radio", name="Heatmap")).to_be_checked()
    expect(tab.get_button("Scores")).to_be_disabled()
    tab.select_radio("Hotspots")
    expect(tab.root.get_by_label("Threshold")).to_have_value("")


def test_mosaic_has_glare_views_live_polarizer_dolp_range_and_white_balance(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    s0, dolp = load_small_pair(POLARIZATION, 320, 240)
    angles = [image.astype(np.uint8) for image in apply_malus_law(s0, dolp[..., None] / 300, 1)]
    [path] = write_images(tmp_path, raw=build_mosaic(angles, "colour"))
    tab = Tab(page, server.url, POLARIZATION)
    tab.open_panel("Files")
    white_balance = tab.root.get_by_label("White balance", exact=True)
    expect(white_balance).to_be_hidden()
    expect(tab.root.get_by_role("radio", name="Polarizer")).to_have_count(0)
    tab.upload_files(0, path)
    result = fusion.fuse_polarization(path, polarizer_angle=60, dolp_range=0.5)
    tab.select_radio("Glare removed")
    tab.wait_for_image(result.views["diffuse"])
    tab.wait_for_image(result.views["s0"], side=0)

    fusion_count = server.count_fusions("fast")
    tab.select_radio("Polarizer")
    tab.root.get_by_label("Polarizer angle").fill("60")
    tab.wait_for_image(result.views["polarizer"])
    tab.select_radio("DoLP")
    expect(tab.root.get_by_label("Polarizer angle")).to_be_hidden()
    tab.root.get_by_label("DoLP range", exact=True).fill("0.5")
    tab.wait_for_image(result.views["dolp_map"])
    expect(tab.root.get_by_label("Automatic DoLP range")).not_to_be_checked()
    assert server.count_fusions("fast") == fusion_count, "a view setting ran the model"

    tab.select_radio("Polarizer")
    tab.select_radio("Off")
    tab.wait_for_image(fusion.fuse_polarization(path, white_balance="off", polarizer_angle=60).views["polarizer"])
    tab.enter_text("White balance", "1.8 1 1.5")
    expected = fusion.fuse_polarization(path, white_balance=(1.8, 1, 1.5), polarizer_angle=60).views["polarizer"]
    tab.wait_for_image(expected)
    assert np.array_equal(tab.run_command(), expected)
