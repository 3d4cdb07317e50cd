"""Reading video files and directories of frames."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from fusion.errors import InputError
from fusion.io.decoded import apply_orientation
from fusion.io.video_containers import is_video_file
from fusion.video.reader import open_video
from tests.video.files import (
    LOSSLESS_H264,
    create_click_track,
    create_numbered_frames,
    get_frame_index,
    write_clip,
    write_gray_clip,
)

SUFFIXES = (".mp4", ".mov", ".mkv", ".avi")
COLORS = np.array([[200, 40, 30], [20, 180, 60], [30, 60, 220], [6, 6, 6], [250, 250, 250]], np.uint8)
COLOR_BARS = np.kron(COLORS[None], np.ones((32, 16, 1), np.uint8))


def read_frames(path, role="visible", **options):
    return [pixels for _, pixels in open_video(path, role, **options).iterate_frames()]


def create_noise(shape, dtype=np.uint8, limit=256, count=1):
    return list(np.random.default_rng(0).integers(limit, size=(count, *shape)).astype(dtype))


def create_yuv_frame(luma):
    return av.VideoFrame.from_ndarray(np.vstack([luma, np.full_like(luma, 128)[::2]]), "yuv420p")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_header_timestamps_and_seeking_with_b_frames(tmp_path, suffix):
    options = {"g": "8", "bf": "2", "b_strategy": "0", "sc_threshold": "0", "qp": "10"}
    path = write_clip(tmp_path / f"a{suffix}", create_numbered_frames(30), options=options)
    video = open_video(path)
    assert (video.header.size, video.header.frame_rate, video.header.bit_depth) == ((48, 32), 10, 8)
    assert video.header.duration == pytest.approx(3)
    for start, start_index in (0, 0), (0.75, 7), (0.8, 8), (1.55, 15), (2.95, 29), (9, 29):
        timestamps, frames = zip(*video.iterate_frames(start), strict=True)
        assert list(map(get_frame_index, frames)) == list(range(start_index, 30))
        assert timestamps == pytest.approx(np.arange(start_index, 30) / 10)
    for time, keyframe_time in (0.3, 0), (0.8, 0.8), (2.05, 1.6):
        assert video.find_keyframe_time(time) == pytest.approx(time if suffix == ".avi" else keyframe_time)


@pytest.mark.parametrize("parameters", ["open-gop=1", "intra-refresh=1"])
def test_seeking_without_idr_frames(tmp_path, parameters):
    frames = [np.roll(COLOR_BARS, index, axis=1) for index in range(40)]
    video = open_video(write_clip(tmp_path / "a.mp4", frames, options={"x264-params": f"keyint=8:{parameters}"}))
    for timestamp, expected in video.iterate_frames():
        np.testing.assert_array_equal(next(video.iterate_frames(timestamp))[1], expected)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_variable_timestamps_are_relative_to_the_first_frame(tmp_path, suffix):
    timestamps = [5, 5.1, 5.13, 5.6, 5.7]
    video = open_video(write_clip(tmp_path / f"a{suffix}", create_numbered_frames(5), timestamps=timestamps))
    assert [timestamp for timestamp, _ in video.iterate_frames()] == pytest.approx(np.subtract(timestamps, 5))
    assert get_frame_index(next(video.iterate_frames(0.5))[1]) == 2


@pytest.mark.parametrize("muxer_options", [{}, {"live": "1"}])
def test_duration_is_that_of_the_video_stream(tmp_path, muxer_options):
    frames = create_numbered_frames(10)
    path = write_clip(tmp_path / "a.mkv", frames, audio=create_click_track(3, 1), muxer_options=muxer_options)
    assert open_video(path).header.duration == pytest.approx(1)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("role", ["infrared", "mosaic", "visible"])
def test_gray_values_are_preserved(tmp_path, bit_depth, role):
    [plane] = create_noise((33, 47), np.uint8 if bit_depth == 8 else np.uint16, 2**bit_depth)
    pix_fmt = "gray" if bit_depth == 8 else f"gray{bit_depth}le"
    path = write_clip(tmp_path / "a.mkv", [av.VideoFrame.from_ndarray(plane, pix_fmt)], codec="ffv1", pix_fmt=pix_fmt)
    assert open_video(path).header.bit_depth == bit_depth
    np.testing.assert_array_equal(read_frames(path, role)[0], plane, strict=True)


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("tags", [{}, {"colorspace": 1}, {"colorspace": 6}, {"colorspace": 1, "color_range": 2}])
def test_color_matrix_and_range(tmp_path, pix_fmt, tags):
    path = write_clip(tmp_path / "a.mp4", [COLOR_BARS], pix_fmt=pix_fmt, options=LOSSLESS_H264, tags=tags)
    [pixels] = read_frames(path)
    np.testing.assert_allclose(pixels[16, 8::16], COLORS, atol=2)


@pytest.mark.parametrize(
    ("codec", "pix_fmt"), [("mjpeg", "yuvj422p"), ("rawvideo", "yuyv422"), ("rawvideo", "bgr24"), ("mpeg4", "yuv420p")]
)
def test_webcam_formats(tmp_path, codec, pix_fmt):
    [pixels] = read_frames(write_clip(tmp_path / "a.avi", [COLOR_BARS], codec=codec, pix_fmt=pix_fmt))
    np.testing.assert_allclose(pixels[16, 8::16], COLORS, atol=4)


def test_limited_range_is_expanded_without_bias(tmp_path):
    luma = np.tile(np.arange(256, dtype=np.uint8), (16, 1))
    path = write_clip(tmp_path / "a.mp4", [create_yuv_frame(luma)], options=LOSSLESS_H264)
    expected = np.rint((luma - 16.0) * 255 / 219).clip(0, 255)
    np.testing.assert_array_equal(read_frames(path, "infrared")[0], expected)
    np.testing.assert_array_equal(read_frames(path)[0], np.dstack([expected] * 3))


def test_thermal_video_is_color_from_its_first_color_frame(tmp_path):
    black = np.zeros_like(COLOR_BARS)
    frames = read_frames(write_clip(tmp_path / "a.mp4", [black, COLOR_BARS, black]), "infrared")
    assert [frame.ndim for frame in frames] == [2, 3, 3]


def test_mosaic_in_a_luma_plane_is_unaltered(tmp_path):
    [luma] = create_noise((32, 48))
    path = write_clip(tmp_path / "a.mp4", [create_yuv_frame(luma)], options=LOSSLESS_H264)
    np.testing.assert_array_equal(read_frames(path, "mosaic")[0], luma)


def test_mosaic_that_was_compressed_to_limited_range_is_restored(tmp_path):
    [mosaic] = create_noise((32, 48))
    path = write_clip(tmp_path / "a.mp4", [mosaic], options=LOSSLESS_H264)
    np.testing.assert_allclose(read_frames(path, "mosaic")[0], mosaic, atol=1)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_display_matrix_is_applied(tmp_path, degrees, is_mirrored):
    [plane] = create_noise((32, 48))
    path = write_gray_clip(
        tmp_path / "a.mp4", [plane], configure=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored)
    )
    expected = apply_orientation(np.rot90(plane, degrees // 90), 2 if is_mirrored else 1)
    assert open_video(path).header.size == expected.shape[::-1]
    np.testing.assert_array_equal(read_frames(path)[0], expected)
    np.testing.assert_array_equal(read_frames(path, "mosaic")[0], plane)
    np.testing.assert_array_equal(open_video(path, "mosaic").display_geometry.transform_image(plane), expected)


@pytest.mark.parametrize(("ratio", "shape"), [(Fraction(4, 3), (32, 64)), (Fraction(1, 2), (64, 48))])
def test_non_square_pixels_are_resampled(tmp_path, ratio, shape):
    path = write_clip(tmp_path / "a.mp4", create_numbered_frames(1), tags={"sample_aspect_ratio": ratio})
    assert read_frames(path)[0].shape[:2] == shape == open_video(path).header.size[::-1]


def test_interlaced_video_has_no_combing(tmp_path):
    frames = [np.full((64, 128), 30, np.uint8) for _ in range(6)]
    for index, frame in enumerate(frames):
        frame[0::2, 16 * index : 16 * index + 8] = frame[1::2, 16 * index + 8 : 16 * index + 16] = 220
    video = open_video(write_clip(tmp_path / "a.mp4", frames, options={"flags": "+ildct+ilme", "qp": "5"}))
    timestamps, frames = zip(*video.iterate_frames(gray=True), strict=True)
    assert timestamps == pytest.approx(np.arange(6) / 10)
    assert np.abs(np.diff(frames[3].astype(int), axis=0)).mean() < 2


@pytest.mark.parametrize(("transfer", "gray_signal", "white_signal"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_is_tone_mapped(tmp_path, transfer, gray_signal, white_signal):
    signals = np.kron([[0, gray_signal, white_signal, 1]], np.ones((32, 16)))
    pixels = np.dstack([(signals * 65535).astype(np.uint16)] * 3)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    path = write_clip(tmp_path / "a.mov", [pixels], pix_fmt="yuv420p10le", options=LOSSLESS_H264, tags=tags)
    # ITU-R BT.2408 puts an 18% gray card at 26 cd/m² and reference white at 203 cd/m², in both systems.
    np.testing.assert_allclose(read_frames(path)[0][16, 8::16, 1], [0, 109, 226, 252], atol=4)


def test_gray_and_downscaled_frames(tmp_path):
    video = open_video(write_clip(tmp_path / "a.mp4", [COLOR_BARS]))
    assert next(video.iterate_frames(gray=True, max_side=40))[1].shape == (16, 40)


@pytest.mark.parametrize("name", ["50%d.mp4", "concat:a.mp4", "-a.mp4", "no-suffix", "a.m3u8", "\udcff.mp4"])
def test_file_names_are_plain_paths(tmp_path, monkeypatch, name):
    write_clip(tmp_path / "source.mp4", create_numbered_frames(2)).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert is_video_file(name)
    assert len(read_frames(name)) == 2


@pytest.mark.parametrize("text", ["ffconcat version 1.0\nfile a.mp4\n", "#EXTM3U\n#EXTINF:1,\na.mp4\n#EXT-X-ENDLIST\n"])
def test_playlist_is_rejected(tmp_path, text):
    write_clip(tmp_path / "a.mp4", create_numbered_frames(2))
    (tmp_path / "list.mp4").write_text(text)
    with pytest.raises(InputError, match=r"list\.mp4: unrecognized format; expected a video"):
        open_video(tmp_path / "list.mp4")


@pytest.mark.parametrize(
    ("suffix", "muxer_options"),
    [
        *((suffix, {}) for suffix in SUFFIXES),
        (".mp4", {"movflags": "+faststart"}),
        (".mp4", {"movflags": "+frag_keyframe+empty_moov"}),
        (".mkv", {"live": "1"}),
    ],
)
def test_truncated_file_is_rejected_on_opening(tmp_path, suffix, muxer_options):
    path = write_clip(tmp_path / f"a{suffix}", create_noise((64, 64), count=20), muxer_options=muxer_options)
    data = path.read_bytes()
    assert len(read_frames(path)) == 20
    for fraction in 0.01, 0.3, 0.6, 0.97:
        path.write_bytes(data[: int(fraction * len(data))])
        with pytest.raises(InputError, match=rf"a\{suffix}: is a truncated or corrupt"):
            open_video(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("trailer", [bytes(100), b"CameraTrailer"], ids=["zeros", "text"])
def test_trailing_bytes_are_ignored(tmp_path, suffix, trailer):
    path = write_clip(tmp_path / f"a{suffix}", create_numbered_frames(3))
    path.write_bytes(path.read_bytes() + trailer)
    assert len(read_frames(path)) == 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.parametrize(
    ("codec", "pix_fmt"), [("libx264", "yuv420p"), ("ffv1", "gray"), ("mpeg4", "yuv420p"), ("mjpeg", "yuvj420p")]
)
def test_overwritten_range_is_reported(tmp_path, suffix, codec, pix_fmt):
    path = write_clip(tmp_path / f"a{suffix}", create_noise((64, 64), count=20), codec=codec, pix_fmt=pix_fmt)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 5000] = bytes(5000)
    path.write_bytes(data)
    with pytest.raises(InputError, match=rf"a\{suffix}: .*corrupt"):
        read_frames(path)


def test_ffv1_checksum_mismatch_is_reported(tmp_path):
    path = write_gray_clip(tmp_path / "a.mkv", create_noise((64, 64), count=5), options={"level": "3"})
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 255
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"a\.mkv: is corrupt: a frame near 0\.10 s"):
        read_frames(path)


def test_file_without_video(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as muxer:
        stream = muxer.add_stream("aac", 8000, layout="mono")
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 4000), "f4"), "flt", "mono")
        samples.sample_rate = 8000
        muxer.mux(stream.encode(samples) + stream.encode(None))
    (tmp_path / "empty.mp4").touch()
    for name, cause in ("a.mp4", "contains no video stream"), ("empty.mp4", "is empty"), ("b.mp4", "cannot be read"):
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            open_video(tmp_path / name)


def test_oversized_frame_is_rejected_from_the_header(tmp_path):
    path = write_gray_clip(tmp_path / "a.avi", create_numbered_frames(1))
    size, large_size = (np.array(each, "<u4").tobytes() for each in ((48, 32), (12000, 12000)))
    path.write_bytes(path.read_bytes().replace(size, large_size))
    with pytest.raises(InputError, match=r"a\.avi: frame size must be at most"):
        open_video(path)


def test_directory_is_read_in_natural_order(tmp_path):
    for index, frame in enumerate(create_numbered_frames(12)):
        cv2.imwrite(tmp_path / f"frame{index}.png", frame)
    for name in "notes.txt", "times.csv", "frame1.json", ".hidden1.png":
        (tmp_path / name).touch()
    video = open_video(tmp_path, fps=4)
    assert video.header.duration == 3
    assert list(map(get_frame_index, read_frames(tmp_path, fps=4))) == list(range(12))
    assert next(video.iterate_frames(2.6))[0] == 2.5


def test_directory_errors(tmp_path):
    for fps, message in (None, "pass --fps"), (0, "fps must be between"), (5, "contains no numbered frames"):
        with pytest.raises(InputError, match=message):
            open_video(tmp_path, fps=fps)
    cv2.imwrite(tmp_path / "1.png", np.zeros((32, 48), np.uint8))
    cv2.imwrite(tmp_path / "2.png", np.zeros((32, 32), np.uint8))
    with pytest.raises(InputError, match=r"2\.png: is 32x32; expected 48x32"):
        read_frames(tmp_path, fps=5)
    (tmp_path / "2.png").rename(tmp_path / "1_ir.png")
    with pytest.raises(InputError, match="more than one sequence"):
        open_video(tmp_path, fps=5)
