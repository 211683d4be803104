"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import click

from layerbook.model.errors import SiteError, TraceError
from layerbook.model.text import printable

_PATH = click.Path(path_type=Path, readable=False)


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
@click.argument("file", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print every layer and figure as one JSON object.")
def show(file: Path, as_json: bool) -> None:
    """Show one run in the terminal."""
    from layerbook.cli import output
    from layerbook.collection.loader import load_file

    run = load_file(file)
    if as_json:
        from layerbook.report.run_json import run_json

        output.print_json(run_json(run))
    else:
        from layerbook.cli.print_run import print_run

        print_run(run)
    output.warn_of_losses(run)


def _percent(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is not None and not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)%?", text):
        raise click.BadParameter("it must be a number of percent, 0 or more, such as 5")
    return None if text is None else float(text.rstrip("%"))


@main.command()
@click.argument("base", type=_PATH)
@click.argument("new", type=_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print the whole comparison as one JSON object.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a job summary.")
@click.option("--check", is_flag=True, help="Exit with 1 on a regression.")
@click.option(
    "--max-total",
    metavar="PERCENT",
    callback=_percent,
    help="Exit with 1 if the total grew by more than this. For steady hardware.",
)
def compare(base: Path, new: Path, as_json: bool, as_markdown: bool, check: bool, max_total: float | None) -> None:
    """Compare two traces, or two folders of them.

    A regression is a layer that stands out from the shift that all layers share and from its own noise,
    or added layers that the total has grown by. Runs in folders pair by their paths, or else by their facts.
    """
    if as_json and as_markdown:
        raise click.UsageError("choose one of --json and --markdown")
    from layerbook.analysis.compare import Comparison
    from layerbook.cli.comparing import compare_paths, print_result

    result, problems = compare_paths(base, new, max_total)
    print_result(result, as_json=as_json, as_markdown=as_markdown)
    for problem in problems:
        _BadInput(printable(str(problem))).show()
    pairs = [result] if isinstance(result, Comparison) else result.comparisons
    failed = any(one.exceeded_pct is not None or (check and one.verdict == "regressed") for one in pairs)
    sys.exit(2 if problems else int(failed))
