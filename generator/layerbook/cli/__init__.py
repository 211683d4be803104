"""The command line."""

from layerbook.cli.commands import main

__all__ = ["main"]
