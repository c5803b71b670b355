"""The command line."""

from study.cli.commands import main

__all__ = ["main"]
