"""The app as a public server: its image endpoints, and its files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError

import fusion
from benchmarks.serving import connect_client
from benchmarks.visitors import run_user_session
from fusion.io.writing import write_image as write
from fusion.registry import NIGHT, POLARIZATION
from fusion.ui import store
from tests.images import apply_malus_law, build_mosaic, create_aged_file, load_small_pair
from tests.images import read_pixels as read
from tests.io.radiometric_files import build_flir_jpeg, convert_to_counts


@pytest.fixture
def client(url, tmp_path):
    return connect_client(url, tmp_path)


def upload_image(path, image):
    write(path, image)
    return handle_file(path)


def test_api_has_four_endpoints_without_weights_parameter(client):
    api = client.view_api(return_format="dict")
    assert list(api["named_endpoints"]) == ["/night", "/night_video", "/polarization", "/polarization_video"]
    assert not api["unnamed_endpoints"]
    names = [each["parameter_name"] for endpoint in api["named_endpoints"].values() for each in endpoint["parameters"]]
    assert not {"weights", "device"} & set(names)


def test_night_endpoint_matches_python_api(client, tmp_path):
    visible, thermal = load_small_pair(NIGHT)
    files = upload_image(tmp_path / "a.png", visible), upload_image(tmp_path / "b.png", thermal)
    image, notes = client.predict(*files, api_name="/night")
    assert np.array_equal(read(image, "fused"), fusion.fuse_night(visible, thermal).image)
    assert notes == []

    alignment = fusion.Alignment(np.eye(3), (161, 123), (161, 123)).mend([(30, 9)], [(9, 9)])
    alignment.save(tmp_path / "rig.json")
    options = {"model": "paper", "black_hot": True, "thermal_range": [10, 200]}
    more = {"settings": {"ssim": 4, "brightness": 2}, "alignment": handle_file(tmp_path / "rig.json")}
    image, _ = client.predict(*files, **options, **more, api_name="/night")
    expected = fusion.fuse_night(visible, thermal, **options, align=alignment, loss_weights={"ssim": 4}, brightness=2)
    assert np.array_equal(read(image, "fused"), expected.image)


def test_polarization_parses_angles_from_file_names(client, tmp_path):
    angles = [x.astype(np.uint8) for x in apply_malus_law(load_small_pair(POLARIZATION)[0], 0.3, 1)]
    files = [
        upload_image(tmp_path / f"{angle}.png", image) for angle, image in zip((0, 45, 90, 135), angles, strict=True)
    ]
    image, _ = client.predict(files[::-1], view="tinted", api_name="/polarization")
    assert np.array_equal(read(image, "fused"), fusion.fuse_polarization(angles).views["tinted"])


def test_endpoints_take_view_settings_and_thermal_and_color_options(client, tmp_path):
    visible, thermal = load_small_pair(NIGHT)
    path = tmp_path / "flir.jpg"
    path.write_bytes(build_flir_jpeg(convert_to_counts(10 + thermal / 10), visible))
    options = {"emissivity": 0.8, "reflected_temperature": 5}
    expected = fusion.fuse_night(path, colormap="turbo", **options)
    for view, pixels in ("heatmap", expected.views["heatmap"]), ("temperatures", expected.scene.temperatures):
        output, _ = client.predict(
            handle_file(path), view=view, settings={"colormap": "turbo"}, **options, api_name="/night"
        )
        assert np.array_equal(read(output), pixels)

    angles = [x.astype(np.uint8) for x in apply_malus_law(load_small_pair(POLARIZATION, 160, 120)[0], 0.3, 1)]
    mosaic = upload_image(tmp_path / "raw.png", build_mosaic(angles, "colour"))
    options = {"mosaic": "colour", "white_balance": "2,1,1.5"}
    output, _ = client.predict(
        [mosaic], view="polarizer", settings={"polarizer_angle": 30}, **options, api_name="/polarization"
    )
    expected = fusion.fuse_polarization(mosaic["path"], polarizer_angle=30, **options)
    assert np.array_equal(read(output), expected.views["polarizer"])


def test_errors_contain_no_server_path(client, tmp_path):
    (tmp_path / "notes.png").write_text("words")
    visible = upload_image(tmp_path / "a.png", load_small_pair(NIGHT)[0])
    with pytest.raises(AppError, match=r"^notes\.png: .*format"):
        client.predict(visible, handle_file(tmp_path / "notes.png"), api_name="/night")
    for settings in ({"weights": "someone/repo"}, [1]):
        with pytest.raises(AppError, match="setting"):
            client.predict(visible, visible, settings=settings, api_name="/night")


def test_file_must_be_an_upload(client, url, tmp_path):
    """Server paths and URLs are rejected."""
    visible, thermal = (upload_image(tmp_path / f"{n}.png", x) for n, x in enumerate(load_small_pair(NIGHT)))
    fusion.Alignment(np.eye(3), (161, 123), (161, 123)).save(tmp_path / "rig.json")
    for arguments in (
        {"infrared": {"path": thermal["path"]}},
        {"infrared": thermal, "align": str(tmp_path / "rig.json")},
    ):
        with pytest.raises(AppError):
            client.predict(visible, **arguments, api_name="/night")
    with pytest.raises(AppError, match="does not fetch URLs"):
        client.predict(visible, handle_file(f"{url}/favicon.ico"), api_name="/night")


def test_concurrent_uploads_with_one_name_stay_separate(url, tmp_path):
    def run_session(number):
        return list(run_user_session(url, tmp_path / str(number), range(number, 24, 8), (64, 48)))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_session, range(8))) == [[True] * 3] * 8


def test_cleanup_deletes_expired_files_and_then_the_oldest(tmp_path):
    ages = {"example": 9000, "old": store.RETENTION_SECONDS + 5, "older": 300, "newer": 200, "new": 100}
    files = {name: create_aged_file(tmp_path / name / "x.png", age) for name, age in ages.items()}
    assert store.delete_expired_files(tmp_path, {files["example"]}) == {str(files["old"])}
    assert store.delete_expired_files(tmp_path, {files["example"]}, max_bytes=25) == {str(files["older"])}
    assert sorted(path.parent.name for path in tmp_path.rglob("*.png")) == ["example", "new", "newer"]


def test_scratch_files_are_in_the_apps_directory_and_do_not_expire(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    with store.create_scratch_directory() as directory:
        result = create_aged_file(Path(directory, "s0/x.png"), 9000)
        assert store.delete_expired_files(tmp_path, ()) == set()
        assert list(tmp_path.rglob("*.png")) == [result]
