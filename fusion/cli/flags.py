"""Flag declarations and error reporting, shared by the `fusion` subcommands and the training scripts."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from fusion.errors import InputError
from fusion.runtime import is_out_of_memory

Align = Annotated[
    str | None,
    typer.Option(metavar="auto|resize|FILE.json", help="Default: auto, except that a registered pair is unchanged."),
]
Resize = Annotated[str | None, typer.Option(metavar="resize", help="Resize the second image to the first's size.")]
BlackHot = Annotated[bool, typer.Option("--black-hot", help="Black-hot polarity: higher temperatures are darker.")]
ThermalRange = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="A fixed range of thermal values, so that a sequence does not flicker."),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="display|linear|12-bit", help="Gamma-encoded, linear, or gamma-encoded at 10 to 16 bits."),
]
Mosaic = Annotated[
    str,
    typer.Option(
        metavar="auto|mono|colour|tiled", help="The sensor type of a mosaic; tiled is four angles as quadrants."
    ),
]
MosaicLayout = Annotated[
    str | None,
    typer.Option(
        metavar="A,B,C,D", help="The angles of a 2x2 cell, row by row. Default: 90,45,135,0; for tiled, 0,45,90,135."
    ),
]
BayerPattern = Annotated[
    str | None, typer.Option(metavar="RGGB|BGGR|GRBG|GBRG", help="The color order of a color mosaic. Default: RGGB.")
]
Angles = Annotated[
    str | None,
    typer.Option(
        metavar="A,B,C,...", help="The polarizer angles in degrees, for a stack or for file names without them."
    ),
]
WhiteBalance = Annotated[
    str, typer.Option(metavar="auto|off|R,G,B", help="Color gains, such as 1.8,1,1.5; auto removes a raw green cast.")
]
TimeOffset = Annotated[
    str | None,
    typer.Option(metavar="SECONDS|auto", help="Video: added to the second input's timestamps; auto uses motion."),
]
Weights = Annotated[
    str | None,
    typer.Option(
        metavar="REPO[@REV]|DIR",
        help="A Hub repository or a directory. Default: FUSION_WEIGHTS, or the bundled weights.",
    ),
]
Public = Annotated[bool, typer.Option("--public", help="If the repository is new, make it public.")]


@contextlib.contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Print an `InputError`, or an allocation failure, without a traceback, and exit with status 2."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, InputError) and not is_out_of_memory(error):
            raise
        print(error if isinstance(error, InputError) else "out of memory", file=sys.stderr)
        sys.exit(2)
