"""Writing video files and directories of frames."""

import os
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Interpolation
from hypothesis import given
from hypothesis import strategies as st

from fusion.errors import InputError
from fusion.video.audio import AudioExcerpt
from fusion.video.pixel_formats import FrameConverter, create_yuv420_frame
from fusion.video.reader import VideoFile, open_video
from fusion.video.writer import write_video
from tests.video.files import (
    create_click_track,
    create_numbered_frames,
    decode_clip,
    get_frame_index,
    measure_audio,
    write_clip,
)


def write_frames(path, frames, **options):
    with write_video(path, 10, **options) as writer:
        for index, frame in enumerate(frames):
            writer.write_frame(index / 10, frame)
    return path


@given(st.tuples(*[st.integers(0, 255)] * 3), st.integers(16, 40), st.integers(16, 40))
def test_yuv_round_trip_agrees_with_ffmpeg(color, height, width):
    frame = create_yuv420_frame(np.full((height, width, 3), color, np.uint8))
    assert (frame.height, frame.width) == (height + height % 2, width + width % 2)
    assert np.abs(FrameConverter("color").convert_frame(frame) - np.array(color)).max() <= 2
    reference = frame.to_ndarray(
        format="rgb24", interpolation=Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    )
    assert np.abs(reference - np.array(color)).max() <= 2


def test_mp4_is_tagged_h264_with_fast_start(tmp_path):
    path = write_frames(tmp_path / "new" / "50%d: a.mp4", create_numbered_frames(10, (33, 47)))
    data = path.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(f"file:{path}") as demuxer:
        decoder = demuxer.streams.video[0].cctx
        assert (decoder.name, decoder.profile, decoder.pix_fmt) == ("h264", "High", "yuv420p")
        assert (decoder.width, decoder.height) == (48, 34)
        assert (decoder.colorspace, decoder.color_primaries, decoder.color_trc, decoder.color_range) == (1, 1, 1, 1)
        assert demuxer.duration == 10**6
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("suffix", [".mp4", ".m4v", ".MOV", ".mkv", ".avi"])
@pytest.mark.parametrize("frame_count", [1, 12])
def test_frames_and_duration_are_kept(tmp_path, suffix, frame_count):
    video = open_video(write_frames(tmp_path / f"a{suffix}", create_numbered_frames(frame_count)))
    assert [get_frame_index(frame) for _, frame in video.iterate_frames()] == list(range(frame_count))
    assert video.header.duration == pytest.approx(frame_count / 10)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_variable_timestamps_are_kept(tmp_path, suffix):
    timestamps = [0, 0.1, 0.13, 0.6, 0.7]
    with write_video(tmp_path / f"a{suffix}", 10, time_base=Fraction(1, 1000)) as writer:
        for timestamp, frame in zip(timestamps, create_numbered_frames(5), strict=True):
            writer.write_frame(timestamp, frame)
        writer.set_duration(1.5)
    assert decode_clip(tmp_path / f"a{suffix}")[0] == pytest.approx(timestamps)
    assert open_video(tmp_path / f"a{suffix}").header.duration == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("timestamps", "expected_rate", "tolerance"),
    [
        ([0, 0.101, 0.199, 0.3], 10, 0.001),
        ([0, 0.02, 0.04, 0.06, 0.08, 0.6, 0.7], 50, 0),
        ([0, 0.1, 0.13, 0.6, 0.7], 20, 0.025),
        ([0, 0.1, 0.1001, 0.1002, 0.2], 1000, 0.002),
    ],
)
def test_avi_keeps_every_frame(tmp_path, timestamps, expected_rate, tolerance):
    path = tmp_path / "a.avi"
    with write_video(path, 10, time_base=Fraction(1, 90_000)) as writer:
        for timestamp, frame in zip(timestamps, create_numbered_frames(len(timestamps)), strict=True):
            writer.write_frame(timestamp, frame)
    times, frames = zip(*open_video(path).iterate_frames(), strict=True)
    assert list(map(get_frame_index, frames)) == list(range(len(timestamps)))
    assert times == pytest.approx(timestamps, abs=tolerance + 1e-9)
    with av.open(f"file:{path}") as demuxer:
        stream = demuxer.streams.video[0]
        assert stream.time_base.denominator == expected_rate
        assert stream.frames == round((timestamps[-1] + 0.1) * expected_rate)
    assert os.listdir(tmp_path) == [path.name]


def test_frames_that_round_to_one_timestamp_are_kept(tmp_path):
    with write_video(tmp_path / "a.mp4", 10) as writer:
        for timestamp, frame in zip([0, 0.16, 0.24], create_numbered_frames(3), strict=True):
            writer.write_frame(timestamp, frame)
    assert decode_clip(tmp_path / "a.mp4")[0] == pytest.approx([0, 0.2, 0.3])


@pytest.mark.parametrize("shape", [(33, 47, 3), (33, 47)])
def test_mkv_is_bit_exact(tmp_path, shape):
    frames = np.random.default_rng(0).integers(256, size=(3, *shape), dtype=np.uint8)
    decoded = np.array(decode_clip(write_frames(tmp_path / "a.mkv", frames))[1])
    assert (decoded == frames.reshape(3, 33, 47, -1)).all()


@pytest.mark.parametrize("start", [0, 0.7])
@pytest.mark.parametrize(("suffix", "codec"), [(".mp4", "aac"), (".mkv", "flac"), (".avi", "pcm_s16le")])
@pytest.mark.parametrize(
    ("source_suffix", "source_codec", "video_start", "audio_start"),
    [
        (".mp4", "aac", 0, 0),
        (".mp4", "aac", 2, 2.3),
        (".mkv", "aac", 0, 0),
        (".mkv", "libopus", 0.3, 0),
        (".mov", "pcm_s16be", 0, 0.3),
        (".avi", "pcm_s16le", 0, 0),
    ],
)
def test_audio_is_trimmed_and_synchronized(
    tmp_path, start, suffix, codec, source_suffix, source_codec, video_start, audio_start
):
    source = write_clip(
        tmp_path / f"source{source_suffix}",
        create_numbered_frames(30),
        timestamps=list(video_start + np.arange(30) / 10) if video_start else None,
        audio=create_click_track(3, video_start + 1 - audio_start),
        audio_codec=source_codec,
        audio_start=audio_start,
    )
    audio = AudioExcerpt(VideoFile(source), start)
    path = write_frames(tmp_path / f"a{suffix}", create_numbered_frames(15), audio=audio)
    expected_click_time = pytest.approx(measure_audio(source)[1] - start, abs=0.003)
    assert measure_audio(path) == (codec, expected_click_time, pytest.approx(1.5, abs=0.045))


def test_low_sample_rate_is_transcoded_to_aac(tmp_path):
    """FFmpeg's default AAC coder never returns for this file's click, at 16 kHz."""
    source = Path(__file__).with_name("click-16khz.avi")
    path = write_frames(tmp_path / "a.mp4", create_numbered_frames(15), audio=AudioExcerpt(VideoFile(source), 0))
    assert measure_audio(path)[:2] == ("aac", pytest.approx(measure_audio(source)[1], abs=0.003))


def write_damaged_audio(directory, packet_indices):
    """Return a video with a click at 1 s, whose AAC packets at `packet_indices` are overwritten."""
    path = write_clip(directory / "source.mp4", create_numbered_frames(15), audio=create_click_track(1.5, 1))
    data = bytearray(path.read_bytes())
    with av.open(f"file:{path}") as demuxer:
        for packet in [packet for packet in demuxer.demux(audio=0) if packet.size][packet_indices]:
            data[packet.pos : packet.pos + packet.size] = b"\x21" * packet.size
    path.write_bytes(data)
    return AudioExcerpt(VideoFile(path), 0)


@pytest.mark.parametrize("packet_indices", [slice(0, 2), slice(20, 21), slice(10, 30, 3)])
def test_damaged_audio_packets_become_silence(tmp_path, packet_indices):
    audio = write_damaged_audio(tmp_path, packet_indices)
    path = write_frames(tmp_path / "a.mkv", create_numbered_frames(15), audio=audio)
    assert measure_audio(path) == ("flac", pytest.approx(1, abs=0.003), pytest.approx(1.5, abs=0.045))


def test_audio_without_a_decodable_packet_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"source\.mp4: its audio is corrupt"):
        write_frames(tmp_path / "a.mkv", create_numbered_frames(15), audio=write_damaged_audio(tmp_path, slice(None)))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "frames", "new/nested/a.mp4", "new/frames"])
def test_interruption_spares_an_earlier_result(tmp_path, name):
    def list_contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def generate_frames():
        yield from create_numbered_frames(50)
        raise KeyboardInterrupt

    if "new" not in name:
        write_frames(tmp_path / name, create_numbered_frames(3)[::-1])
    contents = list_contents()
    with pytest.raises(KeyboardInterrupt):
        write_frames(tmp_path / name, generate_frames())
    assert list_contents() == contents


def test_directory_loses_stale_frames_and_keeps_other_files(tmp_path):
    write_frames(tmp_path / "out", create_numbered_frames(5))
    other_names = ["fused_7.png", "fused_cover.png", "notes.txt", "photo_000004.png"]
    for name in other_names:
        (tmp_path / "out" / name).touch()
    write_frames(tmp_path / "out", create_numbered_frames(5)[3:])
    assert sorted(os.listdir(tmp_path / "out")) == ["fused_000000.png", "fused_000001.png", *other_names]
    assert get_frame_index(cv2.imread(tmp_path / "out" / "fused_000001.png")) == 4


def test_invalid_outputs(tmp_path):
    (tmp_path / "file").touch()
    causes = {"a.png": "unsupported video output format", "file": "is a file", "file/a.mp4": "cannot be written"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            write_frames(tmp_path / name, create_numbered_frames(1))
