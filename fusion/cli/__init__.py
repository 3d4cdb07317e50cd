"""The `fusion` command. Each subcommand imports its implementation when it runs, so that `--help` starts quickly."""

from fusion.cli.entry_point import main

__all__ = ["main"]
