"""The page's handlers, without a browser: payload validation, slot assignment, and batches."""

import csv
import io
import itertools
import stat
import zipfile

import numpy as np
import pytest

import fusion
from fusion.io.writing import encode_image, write_bytes
from fusion.registry import NIGHT
from fusion.tasks.scene import Scene
from fusion.ui import batch_inputs
from fusion.ui.files import UPLOAD_NAME
from tests.images import load_small_pair
from tests.io.radiometric_files import build_flir_jpeg, convert_to_counts
from tests.ui.page_client import PageClient
from tests.ui.tab import read_pixels

VISIBLE, THERMAL = load_small_pair(NIGHT)


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "uploads"))
    return PageClient(tmp_path / "uploads")


def test_payload_cannot_name_a_server_path(client, tmp_path):
    private = tmp_path / "private" / UPLOAD_NAME
    write_bytes(private, encode_image(VISIBLE, ".png"))
    visible = client.upload_file("a.png", VISIBLE)
    slots = [[visible], [client.upload_file("b.png", THERMAL)]]
    assert "images" in client.call_handler("render_preview", scene={"slots": slots})
    references = [
        {"name": str(private)},
        {"name": "a.png", "digest": "../private"},
        {"name": "a.png", "digest": str(private.parent)},
        *(visible | {"name": name} for name in (str(private), "../../../private/upload", "..", "", "a\0", "a" * 300)),
    ]
    for reference in references:
        response = client.call_handler("render_preview", scene={"slots": [[reference], slots[1]]})
        assert "error" in response
        assert not response.get("is_transient"), reference
    fusion.Alignment(np.eye(3), (161, 123), (161, 123)).save(tmp_path / "rig.json")
    response = client.call_handler(
        "render_preview", scene={"slots": slots, "options": {"align": str(tmp_path / "rig.json")}}
    )
    assert response["error"].startswith("Align must be one of")


def test_expired_upload_is_requested_again(client):
    response = client.call_handler(
        "create_download", kind="view", scene={"slots": [[{"name": "a.png", "digest": 64 * "0"}], []]}
    )
    assert response["error"] == "a.png: the upload has expired. Upload it again"


def test_file_from_previous_pair_requires_confirmation(client):
    """A file that has been part of a fused pair is never paired with a newer one, unless the user keeps it."""
    images = VISIBLE, THERMAL
    for slot_sequence in itertools.product((0, 1), repeat=5):
        scene = {}
        partners = {}
        for number, slot in enumerate(slot_sequence):
            file = client.upload_file(f"{number}.png", np.roll(images[slot], number, axis=0))
            scene = client.call_handler("assign_files_to_slots", scene=scene, slot=slot, files=[file])["changes"]
            assert scene["slots"][slot][0]["name"] == file["name"]
            if other_files := scene["slots"][1 - slot]:
                was_paired = other_files[0]["name"] in partners
                assert scene["leftover_slot"] == (1 - slot if was_paired else None)
                if not was_paired:
                    partners |= {file["name"]: other_files[0]["name"], other_files[0]["name"]: file["name"]}


def test_flir_file_is_assigned_as_scene_or_infrared_source(client):
    data = build_flir_jpeg(convert_to_counts(10 + THERMAL / 10), VISIBLE, VISIBLE)
    flir = client.upload_file("1.jpg", data)
    other_flir = client.upload_file("2.jpg", data + b"\0")
    visible = client.upload_file("3.png", VISIBLE)

    def upload_in_order(*uploads):
        scene = {}
        for slot, *files in uploads:
            scene = client.call_handler("assign_files_to_slots", scene=scene, slot=slot, files=files)["changes"]
        assert client.call_handler("describe_scene", scene=scene)["is_complete"]
        return [[file["name"] for file in files] for files in scene["slots"]], scene["leftover_slot"]

    assert upload_in_order((1, flir)) == ([[], ["1.jpg"]], None)
    assert upload_in_order((0, flir, visible)) == ([["3.png"], ["1.jpg"]], None)
    assert upload_in_order((0, visible), (1, flir)) == ([["3.png"], ["1.jpg"]], None)
    assert upload_in_order((1, flir), (0, visible)) == ([["3.png"], ["1.jpg"]], 1)
    assert upload_in_order((0, flir), (1, other_flir)) == ([[], ["2.jpg"]], None)
    assert upload_in_order((0, flir, other_flir)) == ([["1.jpg"], []], None)


def upload_temperatures(client, name, values):
    text = io.StringIO()
    np.savetxt(text, values, "%.1f", ",", header="Unit: °C", comments="")
    return client.upload_file(name, text.getvalue().encode())


def test_points_are_read_from_full_size_raw_data(client):
    generator = np.random.default_rng(0)
    visible = load_small_pair(NIGHT, 1500, 100)[0]
    values = generator.uniform(20, 90, visible.shape[:2]).round(1)
    slots = [[client.upload_file("a.png", visible)], [upload_temperatures(client, "a.csv", values)]]
    for pixels in generator.integers((1500, 100), size=(10, 2, 2)):
        first, second = values[pixels[:, 1], pixels[:, 0]]
        points = ((pixels + 0.5) / (1500, 100)).tolist()
        response = client.call_handler("read_thermal_values", scene={"slots": slots}, points=points)
        assert response == {
            "values": [f"{first:.1f} °C", f"{second:.1f} °C"],
            "difference": f"{first - second:+.1f} °C",
        }


def test_radiometric_file_is_shown_alone_until_a_visible_image_completes_it(client):
    thermal = upload_temperatures(client, "a.csv", 20 + THERMAL / 10)
    scene = client.call_handler("assign_files_to_slots", scene={}, slot=0, files=[thermal])["changes"]
    assert client.call_handler("describe_scene", scene=scene)["is_complete"]
    assert client.call_handler("render_preview", scene=scene)["sides"] == ("heatmap", "heatmap")
    visible = client.upload_file("a.png", VISIBLE)
    scene = client.call_handler("assign_files_to_slots", scene=scene, slot=0, files=[visible])["changes"]
    assert client.call_handler("render_preview", scene=scene)["sides"] == ("visible", "fused")


def test_batch_saves_the_selected_view_and_a_table(client):
    values = (20 + THERMAL / 10).round(1)
    files = [client.upload_file("a_vis.png", VISIBLE), upload_temperatures(client, "a_ir.csv", values)]
    settings = {"view": "heatmap", "view_settings": {"colormap": "gray"}, "saves_view": True, "saves_csv": True}
    results = client.fuse_batch([files], **settings)
    [row] = csv.DictReader(results["thermal.csv"].decode().splitlines())
    assert (row["unit"], float(row["maximum"])) == ("°C", values.max())
    preview = client.call_handler("create_download", kind="view", scene={"slots": [files[:1], files[1:]]}, **settings)
    assert np.array_equal(read_pixels(results["a.png"]), read_pixels(preview["file"]["path"]))


def test_two_batch_lists_pair_across_selected_directories_and_keep_subdirectories(client):
    first = client.upload_zip("left.zip", {"x.png": VISIBLE, "night/y.png": VISIBLE[::-1], "night/z.png": VISIBLE})
    second = [client.upload_file("right/x.png", THERMAL), client.upload_file("right/night/y.png", THERMAL[::-1])]
    results = client.fuse_batch([[first]], [second, second])
    assert sorted(results) == ["night/y.png", "report.txt", "x.png"]
    assert np.array_equal(read_pixels(results["night/y.png"]), fusion.fuse_night(VISIBLE[::-1], THERMAL[::-1]).image)
    assert results["report.txt"] == b"visible/left/night/z.png: no file of the same name in infrared/right/night\n"


def test_batch_continues_after_one_pair_runs_out_of_memory(client, monkeypatch):
    fuse = Scene.fuse

    def fuse_or_fail(scene, **settings):
        if scene.first.shape[0] == 100:
            raise MemoryError
        return fuse(scene, **settings)

    monkeypatch.setattr(Scene, "fuse", fuse_or_fail)
    images = {"a_vis.png": VISIBLE[:100], "a_ir.png": THERMAL[:100], "b_vis.png": VISIBLE, "b_ir.png": THERMAL}
    results = client.fuse_batch([list(itertools.starmap(client.upload_file, images.items()))])
    assert sorted(results) == ["b.png", "report.txt"]
    assert results["report.txt"].startswith(b"a_vis.png, a_ir.png: out of memory")


@pytest.mark.parametrize("name", ["../a.png", "b/../../a.png", "/a.png", "..\\a.png", "C:\\a.png", "b/C:a.png"])
def test_batch_rejects_path_traversal(client, tmp_path, name):
    for reference in client.upload_zip("a.zip", {name: VISIBLE}), client.upload_file(name, VISIBLE):
        assert "resolves outside" in client.call_handler("fuse_batch", lists=[[[reference]], []])["error"]
    assert not list(tmp_path.rglob("a.png"))


def test_symbolic_link_in_a_zip_is_not_followed(client, tmp_path):
    write_bytes(tmp_path / "private.png", encode_image(THERMAL, ".png"))
    link = zipfile.ZipInfo("a_ir.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    archive = client.upload_zip("a.zip", {"a_vis.png": VISIBLE, link: bytes(tmp_path / "private.png")})
    assert client.call_handler("fuse_batch", lists=[[[archive]], []])["error"].startswith("a/a_ir.png: ")


def test_batch_limits_apply_to_total_uncompressed_contents(client, monkeypatch):
    monkeypatch.setattr(batch_inputs, "MAX_BYTES", 1_500_000)
    large = [[client.upload_zip(f"{name}.zip", {f"{name}.png": bytes(1_000_000)})] for name in "ab"]
    assert client.call_handler("inspect_batch", lists=[large[:1], []])["summary"].startswith("1 file,")
    assert "Extracted size must be at most" in client.call_handler("fuse_batch", lists=[large[:1], large[1:]])["error"]
    many = client.upload_zip("many.zip", {f"{number}.png": b"" for number in range(batch_inputs.MAX_FILES + 1)})
    assert "at most 2000, got 2001" in client.call_handler("inspect_batch", lists=[[[many]], []])["error"]
