"""The table of subcommands, and the `fusion` entry point."""

import atexit
import gc
from collections.abc import Sequence

import typer

from fusion.cli.app_commands import download_examples, launch_app
from fusion.cli.export_command import export_model
from fusion.cli.flags import exit_on_input_error
from fusion.cli.fusion_commands import format_settings_help, fuse_night_files, fuse_polarization_files
from fusion.cli.hub_commands import deploy_space, push_models
from fusion.cli.score_command import score_detections, score_fused_images, score_fused_video
from fusion.registry import NIGHT, POLARIZATION, TASKS


def _build_parser() -> typer.Typer:
    parser = typer.Typer(
        help="Lumifuse: fuse two views of one scene into one image.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    parser.command(NIGHT.command, epilog=format_settings_help(NIGHT))(fuse_night_files)
    parser.command(POLARIZATION.command, epilog=format_settings_help(POLARIZATION))(fuse_polarization_files)
    score_parser = typer.Typer(help="Score any method's fused images or video.", no_args_is_help=True)
    for task in TASKS:
        score_parser.command(task.command)(score_fused_images)
    score_parser.command("detection")(score_detections)
    score_parser.command("video")(score_fused_video)
    parser.add_typer(score_parser, name="score")
    parser.command("export")(export_model)
    parser.command("app")(launch_app)
    parser.command("examples")(download_examples)
    parser.command("push")(push_models)
    parser.command("deploy")(deploy_space)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the `fusion` command.

    Args:
        arguments: the command line without the program name. Default: `sys.argv[1:]`.

    Raises:
        SystemExit: with status 0 on success, and 2 on a usage or input error.
    """
    atexit.register(gc.freeze)  # Garbage collection at exit would take up to a quarter of the run time.
    with exit_on_input_error():
        _build_parser()(arguments, prog_name="fusion")
