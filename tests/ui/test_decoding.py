from fusion.io import image
from fusion.io.writing import write_image
from fusion.registry import NIGHT
from fusion.sensors.input_options import InputOptions
from fusion.ui.alignment_editor import load_editor_pair
from fusion.ui.files import InputFile
from fusion.ui.inspection import inspect_file
from fusion.ui.request import FusionRequest
from fusion.ui.service import FusionService
from tests.images import load_small_pair


def test_upload_is_decoded_once(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    files = tuple(InputFile(tmp_path / f"{role}.png", role) for role in NIGHT.roles)
    for file, pixels in zip(files, load_small_pair(NIGHT), strict=True):
        write_image(file.path, pixels)
    decoded_names = []
    decode_file = image.decode_file

    def record_decoding(data, name, *arguments):
        decoded_names.append(name)
        return decode_file(data, name, *arguments)

    monkeypatch.setattr(image, "decode_file", record_decoding)
    for slot, file in enumerate(files):
        inspect_file(NIGHT, file, slot, InputOptions())
    service = FusionService(NIGHT, "fast", None)
    service.fuse_preview(FusionRequest(files))
    load_editor_pair(files, None)
    service.export_view(FusionRequest(files), "fused")
    assert decoded_names == [str(file.path) for file in files]
    service.export_view(FusionRequest(files), "fused", use_cache=False)
    assert sorted(decoded_names) == sorted([str(file.path) for file in files] * 2)
