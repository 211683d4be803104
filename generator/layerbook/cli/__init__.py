"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from layerbook.model.errors import SiteError, TraceError
from layerbook.model.text import printable


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (TraceError, SiteError) as error:
            raise _BadInput(printable(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="layerbook", prog_name="layerbook")
def main() -> None:
    """Turn ML profiler output into a searchable site.

    Exit status: 0 on success, 1 for a regression under `compare --check`, 2 for bad input or usage.
    """


@main.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print every layer and figure as one JSON object.")
def show(file: Path, as_json: bool) -> None:
    """Show one run in the terminal."""
    from layerbook.cli import terminal
    from layerbook.collection.loader import load_file
    from layerbook.report.run_json import run_json

    run = load_file(file)
    if as_json:
        terminal.print_json(run_json(run))
    else:
        terminal.print_run(run)
    terminal.print_warnings(run)
