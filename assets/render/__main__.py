"""Render the example stills and videos: `python -m assets.render [NAME ...]`.

Needs `pip install -e ".[render]"`, and two shared libraries from conda-forge:

    micromamba create -p ENV -c conda-forge openimagedenoise libllvm20
    export LD_LIBRARY_PATH=ENV/lib OIDN_LIBRARY=ENV/lib/libOpenImageDenoise.so
    export DRJIT_LIBLLVM_PATH=ENV/lib/libLLVM.so.20.1

LLVM 15 can fail to compile the kernels for AVX-512 processors.
"""

from pathlib import Path
from typing import Annotated

import drjit as dr
import typer

from . import denoise, videos
from .stills import STILLS, write_still

_VIDEOS = {"walker": videos.render_night_video, "sidewalk": videos.render_polarization_video}
_NAMES = *STILLS, *_VIDEOS


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(_NAMES)}; all by default.")] = None,
    output_directory: Annotated[Path, typer.Option("--out", help="The output directory.")] = Path("fusion/examples"),
    width: Annotated[int, typer.Option(min=64, help="Width of the 4:3 images, in pixels.")] = 1024,
    samples_per_pixel: Annotated[
        int | None, typer.Option("--samples", min=1, help="Light paths per pixel; 9 to 81 by default.")
    ] = None,
    thread_count: Annotated[
        int | None, typer.Option("--threads", min=1, help="Ray-tracing threads; all cores by default.")
    ] = None,
) -> None:
    """Render the app's example stills and videos. --width and --samples apply to the stills."""
    if unknown_names := sorted(set(names or ()) - set(_NAMES)):
        raise typer.BadParameter(f"unknown scene {', '.join(unknown_names)}; expected any of {', '.join(_NAMES)}")
    denoise.load_library()  # Report a missing library before rendering starts.
    if thread_count:
        dr.set_thread_count(thread_count)
    for name in names or _NAMES:
        if name in _VIDEOS:
            for relative_path, frames in _VIDEOS[name]().items():
                videos.write_video(output_directory / relative_path, frames)
                typer.echo(f"{output_directory / relative_path}: {len(frames)} frames")
            continue
        render_still, default_samples = STILLS[name]
        for relative_path, values in render_still(name, width, samples_per_pixel or default_samples).items():
            write_still(output_directory / relative_path, values)
            typer.echo(f"{output_directory / relative_path}: {values.min():.0f} to {values.max():.0f}")


if __name__ == "__main__":
    typer.run(main)
