"""Small video files for tests, written and decoded directly through PyAV."""

from fractions import Fraction

import av
import numpy as np

LOSSLESS_H264 = {"qp": "0", "preset": "ultrafast"}
SAMPLE_RATE = 48_000


def create_numbered_frames(count, shape=(32, 48)):
    """Return flat gray frames whose level identifies their index; see `get_frame_index`."""
    return [np.full(shape, 20 + 4 * index, np.uint8) for index in range(count)]


def get_frame_index(pixels):
    return round((pixels.mean() - 20) / 4)


def create_click_track(duration, click_time):
    """Return float32 silence with a 20 ms tone that starts at `click_time`."""
    times = np.arange(round(duration * SAMPLE_RATE)) / SAMPLE_RATE
    return (0.8 * np.sin(2 * np.pi * 1000 * times) * (times >= click_time) * (times < click_time + 0.02)).astype("f4")


def _convert_to_frame(pixels):
    if isinstance(pixels, av.VideoFrame):
        return pixels
    formats = {(2, 1): "gray", (2, 2): "gray16le", (3, 1): "rgb24", (3, 2): "rgb48le"}
    return av.VideoFrame.from_ndarray(pixels, formats[pixels.ndim, pixels.itemsize])


def write_clip(
    path,
    frames,
    rate=10,
    codec="libx264",
    pix_fmt="yuv420p",
    *,
    timestamps=None,
    options=None,
    muxer_options=None,
    tags=None,
    configure=None,
    audio=None,
    audio_codec="aac",
    audio_start=0,
):
    """Write `frames`, which are arrays or PyAV frames. `tags` are attributes of the encoder, such as color_range."""
    frames = list(map(_convert_to_frame, frames))
    tags = tags or {}
    time_base = Fraction(1, 1000) if timestamps else 1 / Fraction(rate)
    with av.open(f"file:{path}", "w", container_options=muxer_options or {}) as muxer:
        stream = muxer.add_stream(codec, rate, options or {})
        stream.time_base = time_base
        settings = {"width": frames[0].width, "height": frames[0].height, "pix_fmt": pix_fmt, "time_base": time_base}
        for name, value in {**settings, "thread_count": 1, **tags}.items():
            setattr(stream.cctx, name, value)
        if configure:
            configure(stream)
        if audio is not None:
            audio_stream = muxer.add_stream(audio_codec, SAMPLE_RATE, layout="mono")
            for start in range(0, len(audio), 4800):
                samples = av.AudioFrame.from_ndarray(audio[None, start : start + 4800], "flt", "mono")
                samples.sample_rate = SAMPLE_RATE
                samples.time_base = Fraction(1, SAMPLE_RATE)
                samples.pts = start + round(audio_start * SAMPLE_RATE)
                muxer.mux(audio_stream.encode(samples))
            muxer.mux(audio_stream.encode(None))
        for index, frame in enumerate(frames):
            if frame.format.name != pix_fmt:
                is_full_range = tags.get("color_range") == 2 or pix_fmt.startswith(("gray", "yuvj", "bgr", "gbr"))
                matrix = {1: "itu709", 9: "bt2020"}.get(tags.get("colorspace"), "itu601")
                frame = frame.reformat(format=pix_fmt, dst_colorspace=matrix, dst_color_range=1 + is_full_range)
            frame.pts = round(timestamps[index] * 1000) if timestamps else index
            frame.time_base = time_base
            muxer.mux(stream.encode(frame))
        muxer.mux(stream.encode(None))
    return path


def write_gray_clip(path, frames, rate=10, **options):
    """Write uint8 or uint16 planes losslessly."""
    return write_clip(path, frames, rate, "ffv1", "gray" if frames[0].itemsize == 1 else "gray16le", **options)


def decode_clip(path):
    """Return the timestamps and the RGB frames of a file."""
    with av.open(f"file:{path}") as demuxer:
        frames = list(demuxer.decode(video=0))
        return [frame.time for frame in frames], [frame.to_ndarray(format="rgb24") for frame in frames]


def measure_audio(path):
    """Return the codec, and the times of the first loud sample and of the end, relative to the first video frame."""
    with av.open(f"file:{path}") as demuxer:
        video = demuxer.streams.video[0]
        origin = float((video.start_time or 0) * video.time_base)
        resampler = av.AudioResampler("flt", "mono")
        frames = [each for frame in demuxer.decode(audio=0) for each in resampler.resample(frame)]
        times = np.concatenate([frame.time + np.arange(frame.samples) / frame.sample_rate for frame in frames])
        samples = np.concatenate([frame.to_ndarray()[0] for frame in frames])
        return demuxer.streams.audio[0].cctx.name, times[np.argmax(abs(samples) > 0.3)] - origin, times[-1] - origin
