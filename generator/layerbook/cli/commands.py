"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from layerbook.cli.failures import BadInput, Commands
from layerbook.model.heap import use_one_heap
from layerbook.model.limits import RARE_COLLECTIONS
from layerbook.model.text import printable

_Command = TypeVar("_Command", bound=Callable[..., None])
_PATH = click.Path(path_type=Path, readable=False)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="layerbook", prog_name="layerbook")
def main() -> None:
    """Turn ML profiler output into a searchable site.

    Exit status: 0 on success, 1 for a regression under `compare --check`, 2 for bad input, usage or a crash.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start threads that we never use
    gc.set_threshold(RARE_COLLECTIONS)


def _start_reading(file: Path) -> None:
    """Before a command's imports, which take as long as decoding a trace of some size."""
    from layerbook.readers.events.kineto import head_start

    click.get_current_context().with_resource(head_start(file))
    use_one_heap()


@main.command()
@click.argument("file", metavar="FILE|FOLDER", type=_PATH)
@click.option(
    "--kind", metavar="KIND", help="The kind of step whose layers to show. By default, the one with most time."
)
@click.option("--layer", metavar="INDEX|TEXT", help="Show one layer: by its number, or by a part of its name.")
@click.option("--module", metavar="TEXT", help="Show what runs in a module, such as layers.3.mlp.")
@click.option("--json", "as_json", is_flag=True, help="Print every layer and figure as one JSON object.")
@click.option(
    "--markdown", "as_markdown", is_flag=True, help="Print about a page, for a pull request or a coding agent."
)
def show(file: Path, kind: str | None, layer: str | None, module: str | None, as_json: bool, as_markdown: bool) -> None:
    """Show one run, or the job whose ranks are in a folder."""
    if as_json and as_markdown:
        raise click.UsageError("choose one of --json and --markdown")
    if as_markdown and (layer, module) != (None, None):
        raise click.UsageError("--markdown is of a whole run, and takes neither --layer nor --module")
    _start_reading(file)
    from layerbook.cli.showing import show_path

    show_path(file, kind, layer, module, as_json=as_json, as_markdown=as_markdown)


@main.command()
@click.argument("file", metavar="FILE|FOLDER", type=_PATH)
@click.argument("sql", required=False)
@click.option("--kind", metavar="KIND", help="The kind of step in `layers`. By default, the one with most time.")
@click.option("--csv", "as_csv", is_flag=True, help="Print every row as CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print every row, as a JSON list of objects.")
def query(file: Path, sql: str | None, kind: str | None, as_csv: bool, as_json: bool) -> None:
    """Ask a run or a job a question in DuckDB's SQL.

    With no SQL, list its tables and their columns. A query can read nothing but the trace.
    """
    if as_csv and as_json:
        raise click.UsageError("choose one of --csv and --json")
    _start_reading(file)
    from layerbook.cli.querying import print_query

    print_query(file, sql, kind, as_csv=as_csv, as_json=as_json)


@main.command()
@click.argument("file", metavar="FILE|FOLDER", type=_PATH)
@click.option("--device", metavar="NAME", help='Forecast on this GPU, such as H200 or "A100 80GB SXM".')
@click.option(
    "--precision",
    type=click.Choice(["tf32", "bf16", "fp16", "fp8"], case_sensitive=False),
    help="Forecast with GEMMs and convolutions in this precision.",
)
@click.option("--batch", metavar="N", type=click.IntRange(1), help="Forecast at this batch size, on each GPU.")
@click.option("--fix", "fixes", metavar="NAME", multiple=True, help="Make a fix that `show` names. May be repeated.")
@click.option(
    "--scale", "scales", metavar="WHAT=FACTOR", multiple=True, help="Multiply some time by a factor. May be repeated."
)
@click.option("--kind", metavar="KIND", help="Change and predict only the steps of this kind, such as decode.")
@click.argument("further", metavar="[WHAT=FACTOR]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the recorded and the predicted step as one JSON object.")
def whatif(
    file: Path,
    device: str | None,
    precision: str | None,
    batch: int | None,
    fixes: tuple[str, ...],
    scales: tuple[str, ...],
    kind: str | None,
    further: tuple[str, ...],
    as_json: bool,
) -> None:
    """Predict the step on another GPU, precision or batch size, or after a change.

    WHAT is a family such as matmul, module:TEXT, kernel:TEXT, one of data-loading, compilation, operators and python,
    or synchronisation. A factor of 0.5 is twice as fast, and 0 takes the time away.
    """
    _start_reading(file)
    from layerbook.analysis.fixes.scenarios import scenario_of
    from layerbook.analysis.timing.scales import parse_scale
    from layerbook.cli.whatif import print_whatif

    try:
        parsed = list(map(parse_scale, scales + further))
    except ValueError as error:
        raise click.BadParameter(printable(str(error)), param_hint="--scale") from None
    print_whatif(file, scenario_of(device, precision, batch, fixes, parsed), kind, as_json=as_json)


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
@click.option(
    "--max-memory", metavar="PERCENT", callback=_percent, help="Exit with 1 if peak memory grew by more than this."
)
@click.option(
    "--strict", is_flag=True, help="Exit with 1 if a run of the base has no counterpart, or nothing was compared."
)
def compare(
    base: Path,
    new: Path,
    as_json: bool,
    as_markdown: bool,
    check: bool,
    max_total: float | None,
    max_memory: float | None,
    strict: bool,
) -> None:
    """Compare two traces, or two folders of them.

    A regression is a change that lengthens the step, beyond the machine's speed and the noise. In folders, repeated
    recordings count together, and runs pair by their paths or else by their facts.
    """
    if as_json and as_markdown:
        raise click.UsageError("choose one of --json and --markdown")
    from layerbook.analysis.compare.result import Comparison
    from layerbook.analysis.compare.verdict import Bounds
    from layerbook.cli.comparing import print_result
    from layerbook.cli.output import warn
    from layerbook.model.errors import one_line_a_cause
    from layerbook.targets.pairs import compare_paths

    result, problems = compare_paths(base, new, Bounds(max_total, max_memory), warn)
    print_result(result, as_json=as_json, as_markdown=as_markdown)
    for line in one_line_a_cause(problems):
        BadInput(printable(line)).show()
    pairs, missing = ([result], []) if isinstance(result, Comparison) else (result.comparisons, result.missing)
    failed = any(one.broken_bounds or (check and one.verdict == "regressed") for one in pairs)
    sys.exit(2 if problems else int(failed or (strict and bool(missing or not pairs))))


def _output(metavar: str, meaning: str) -> Callable[[_Command], _Command]:
    return click.option("-o", "--output", type=_PATH, metavar=metavar, required=True, help=meaning)


@main.command()
@click.argument("traces", type=_PATH)
@_output("SITE", "The site's folder: a new or empty one, or an earlier build.")
@click.option("--strict", is_flag=True, help="Fail, and keep the previous site, if a file has a problem.")
def build(traces: Path, output: Path, strict: bool) -> None:
    """Build a site from a folder of traces, or from one."""
    from layerbook.cli.logs import mkdocs_log
    from layerbook.publish import sites

    with mkdocs_log():
        site = sites.build(traces, output, strict=strict)
    click.echo(printable(f"Built {site.contents}. Open {output / 'index.html'}"))


@main.command()
@click.argument("traces", type=_PATH)
@click.option(
    "-a", "--dev-addr", metavar="[HOST:]PORT", default="127.0.0.1:8000", show_default=True, help="Where to listen."
)
def serve(traces: Path, dev_addr: str) -> None:
    """Serve a site, and rebuild it when the traces change."""
    from layerbook.cli.logs import mkdocs_log
    from layerbook.publish import sites

    with mkdocs_log(with_progress=True):
        sites.serve(traces, dev_addr)


@main.command()
@click.argument("traces", type=_PATH)
@_output("DOCS", "The folder for the pages. Other files in it stay as they are.")
def generate(traces: Path, output: Path) -> None:
    """Write the pages as Markdown, for another site builder."""
    from layerbook.cli.output import warn
    from layerbook.publish import sites

    site = sites.generate(traces, output)
    warn([*site.problems, *site.cautions])
    click.echo(printable(f"Wrote {site.contents}. The first page is {output / 'index.md'}"))


@main.command()
@click.argument("file", metavar="FILE|FOLDER", type=_PATH)
@_output("OUT", "The file to write. It is compressed if its name ends in .gz.")
@click.option("--parquet", is_flag=True, help="Write the tables of `query` as Parquet files, into the folder OUT.")
def export(file: Path, output: Path, parquet: bool) -> None:
    """Write a trace or a job as a small file that can be committed in its place.

    It gives the same report. It leaves out the environment and the command line, and takes out of names what looks like
    a path, an address or a credential. That goes by patterns, so read its names before you publish it.
    """
    if parquet:
        from layerbook.cli.querying import export_tables

        export_tables(file, output)
    else:
        from layerbook.cli.exporting import export_path

        export_path(file, output)


@main.command()
@click.argument("folder", metavar="[DIR]", type=_PATH, default=".")
@click.option(
    "--source", metavar="PATH_OR_URL", help="What the workflow installs Layerbook from. By default, this copy."
)
def init(folder: Path, source: str | None) -> None:
    """Start a site, with a workflow that publishes it.

    Files that are there already stay as they are.
    """
    from layerbook.cli.print_init import print_init
    from layerbook.publish import starter

    print_init(folder, starter.init(folder, source))
