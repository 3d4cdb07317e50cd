"""Video inputs keep their colors and scale, are complete, and are not overwritten."""

import av
import cv2
import numpy as np
import pytest

import fusion
from fusion.registry import POLARIZATION
from fusion.video.reader import open_video
from fusion.video.tone_mapping import HLG, PQ, map_hdr_to_sdr
from tests.images import load_small_pair
from tests.video.files import create_numbered_frames, decode_clip, write_clip, write_gray_clip


@pytest.mark.parametrize("transfer", [HLG, PQ])
@pytest.mark.parametrize("shape", [(32, 48), (33, 47)])
@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "yuv422p10le", "yuv420p"])
def test_hdr_video_keeps_its_colors(tmp_path, pixel_format, shape, transfer):
    pixels = np.full((*shape, 3), (27000, 24000, 20000), np.uint16)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    path = write_clip(tmp_path / "a.mkv", [pixels], codec="ffv1", pix_fmt=pixel_format, tags=tags)
    _, decoded = next(open_video(path).iterate_frames())
    np.testing.assert_allclose(decoded, map_hdr_to_sdr(pixels, transfer).astype(int), atol=6)


@pytest.mark.parametrize("bit_depth", [10, 12, 14])
def test_low_dolp_has_the_scale_of_its_bit_depth(tmp_path, bit_depth):
    s0, dolp = load_small_pair(POLARIZATION, 64, 48)
    dolp = dolp // 5
    pixel_format = f"gray{bit_depth}le"
    frame = av.VideoFrame.from_ndarray(np.rint(dolp / 255 * (2**bit_depth - 1)).astype(np.uint16), pixel_format)
    s0_path = write_clip(tmp_path / "s0.mp4", [s0] * 2)
    dolp_paths = [
        write_gray_clip(tmp_path / "8.mkv", [dolp] * 2),
        write_clip(tmp_path / "deep.mkv", [frame] * 2, codec="ffv1", pix_fmt=pixel_format),
    ]
    results = []
    for dolp_path in dolp_paths:
        fusion.fuse_polarization_video(s0_path, dolp_path, tmp_path / "out.mkv", view="dolp_map", dolp_range=0.5)
        results.append(np.array(decode_clip(tmp_path / "out.mkv")[1], int))
    assert np.abs(results[0] - results[1]).mean() < 1


@pytest.mark.parametrize("header_byte_count", [0, 5])
def test_fragment_without_its_frames_is_truncated(tmp_path, header_byte_count):
    muxer_options = {"movflags": "+frag_keyframe+empty_moov"}
    path = write_clip(tmp_path / "a.mp4", create_numbered_frames(10), options={"g": "5"}, muxer_options=muxer_options)
    data = path.read_bytes()
    path.write_bytes(data[: data.rindex(b"mdat") - 4 + header_byte_count])
    with pytest.raises(fusion.InputError, match=r"a\.mp4: is a truncated or corrupt MP4 file"):
        open_video(path)


def test_transform_does_not_replace_an_input_frame(tmp_path, command):
    frame_path = tmp_path / "frames" / "0.png"
    frame_path.parent.mkdir()
    cv2.imwrite(frame_path, create_numbered_frames(1)[0])
    flags = "--fps", 5, "--align", "resize", "-o", tmp_path / "out.mp4", "--save-transform", frame_path
    status, text = command("night", frame_path.parent, frame_path.parent, *flags)
    assert status == 2
    assert text.startswith(f"{frame_path}: is an input")
