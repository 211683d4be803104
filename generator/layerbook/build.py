"""From a traces folder to all the files of its reports: which work is done for each run and pair, and in what order."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from layerbook.analysis.compare import compare
from layerbook.analysis.compare.result import Verdict
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.series import mark_incomplete
from layerbook.analysis.summary import Summary, summarise
from layerbook.collection import cache
from layerbook.collection.batch import Outcomes, Progress, Task, load_cached, no_progress, run_tasks
from layerbook.collection.discovery import list_traces
from layerbook.collection.loader import Entry, list_entries
from layerbook.model.errors import Problem, SiteError, TraceError
from layerbook.model.units import counted, human
from layerbook.report.assets import asset_files
from layerbook.report.changes import Change, Pair, pairs_to_compare
from layerbook.report.comparison.page import comparison_page, no_comparison_page
from layerbook.report.find import Searchable, find_page, searchable
from layerbook.report.model_page import model_page
from layerbook.report.overview import overview_page
from layerbook.report.picker import picker_page
from layerbook.report.reference import reference_page
from layerbook.report.render import Files, reload_templates
from layerbook.report.run_page import run_page
from layerbook.report.runs_table import Models, landing_folder
from layerbook.report.signposts import signposts

NEAR_PAGES_LIMIT_BYTES = 800_000_000


@dataclass
class Site:
    files: Files = field(default_factory=dict)
    landings: dict[str, str] = field(default_factory=dict)  # each model's first page
    entries: dict[str, Entry] = field(default_factory=dict)  # of the runs, by path
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[Problem] = field(default_factory=list)

    @property
    def contents(self) -> str:
        """What was built and what was skipped, for a closing line."""
        parts = [f"{counted(len(self.entries), 'run')} of {counted(len(self.landings), 'model')}"]
        skipped = {problem.path for problem in self.problems} - self.entries.keys()
        parts += [f"skipped {counted(len(skipped), 'file')} with problems"] if skipped else []
        parts += [f"passed over {counted(len(self.passed_over), 'file')} with no run"] if self.passed_over else []
        return "; ".join(parts) + ("; nothing was skipped" if len(parts) == 1 else "")

    @property
    def cautions(self) -> list[str]:
        return size_cautions(sum(map(len, self.files.values())))


def size_cautions(size_bytes: int) -> list[str]:
    text = (
        f"the site takes {human(size_bytes, 'bytes')}, and GitHub Pages serves 1 GB at most; drop old runs, or split it"
    )
    return [text] if size_bytes > NEAR_PAGES_LIMIT_BYTES else []


class _RunReport(msgspec.Struct):
    files: Files
    summary: Summary
    searchable: list[Searchable]
    part_count: int


class _ChangeReport(msgspec.Struct):
    files: Files
    figures: tuple[Verdict, float, float, float | None]


def build_site(traces: Path, overrides: Path | None = None, progress: Progress = no_progress) -> Site:
    templates = reload_templates(overrides)
    listing = list_traces(traces)
    entries, problems = list_entries(listing)
    read: Outcomes[_RunReport] = Outcomes(problems=listing.problems + problems)
    further = _report_runs(entries, read, overrides, templates, progress)
    _report_runs(further, read, overrides, templates, progress)
    entries += further
    if listing.single and not read.results:
        raise SiteError(str([*read.problems, *read.passed_over, f"{traces}: it holds no run"][0]))
    runs = [report.summary for report in read.results]
    mark_incomplete(runs)
    paths = {run.path for run in runs}
    site = Site(asset_files(), {}, {e.path: e for e in entries if e.path in paths}, read.problems, read.passed_over)
    site.problems += [Problem(run.path, warning) for run in runs for warning in run.warnings]
    for report in read.results:
        site.files |= report.files

    pairs, problems = pairs_to_compare(runs)
    site.problems += [] if listing.single else problems
    for problem in problems:
        site.files |= no_comparison_page(problem, "baseline", overrides)
    changes = _add_changes(site, pairs, overrides, templates, progress)
    models = _by_model(runs)
    for model, group in models.items():
        site.files |= model_page(model, group, [one for one in changes if one.pair.new.model == model], overrides)
        site.landings[model] = f"{landing_folder(model, group)}/index.md"
    site.files |= overview_page(models, changes, site.problems, site.passed_over, overrides)
    site.files |= find_page([(report.summary, report.searchable) for report in read.results], overrides)
    site.files |= picker_page(models, overrides) | reference_page(overrides)
    site.files = _signposts(entries, site, overrides) | site.files
    cache.prune()
    return site


def _signposts(entries: list[Entry], site: Site, overrides: Path | None) -> Files:
    served = {capture: entry.path for entry in site.entries.values() for capture in entry.neighbours.captures}
    files: Files = {}
    for entry in entries:
        if entry.neighbours.is_capture or entry.neighbours.is_front_end:
            model = str(entry.declared["model"].value) if "model" in entry.declared else entry.model
            files |= signposts(entry.path, model, served.get(entry.file), overrides)
    return files


def _report_runs(
    entries: list[Entry], read: Outcomes[_RunReport], overrides: Path | None, templates: str, progress: Progress
) -> list[Entry]:
    """Adds to `read`. Only reading a file shows that it holds further runs; this gives the entries of those."""
    tasks = [Task((entry,), partial(_report_run, overrides), f"run page {templates}") for entry in entries]
    further = []
    for entry, result in zip(entries, run_tasks(tasks, "Reading traces", progress), strict=True):
        if isinstance(result, TraceError):
            read.add(result)
            continue
        report = msgspec.msgpack.decode(result, type=_RunReport)
        read.add(report)
        further += entry.further_parts(report.part_count)
    return further


def _report_run(overrides: Path | None, entry: Entry) -> bytes:
    run = load_cached(entry)
    evidence = Evidence(run)
    files = run_page(evidence, overrides)
    return msgspec.msgpack.encode(_RunReport(files, summarise(evidence), searchable(run), run.part_count))


def _report_change(overrides: Path | None, folder: str, base: Entry, new: Entry) -> bytes:
    result = compare(load_cached(base), load_cached(new))
    figures = (result.verdict, result.base_us, result.new_us, result.total_ratio)
    return msgspec.msgpack.encode(_ChangeReport(comparison_page(result, folder, overrides), figures))


def _add_changes(
    site: Site, pairs: list[Pair], overrides: Path | None, templates: str, progress: Progress
) -> list[Change]:
    tasks = [
        Task(
            (site.entries[pair.base.path], site.entries[pair.new.path]),
            partial(_report_change, overrides, pair.folder),
            f"{pair.folder} {templates}",
        )
        for pair in pairs
    ]
    changes = []
    for pair, result in zip(pairs, run_tasks(tasks, "Comparing runs", progress), strict=True):
        if isinstance(result, TraceError):
            site.problems.append(Problem(pair.new.path, f"comparing it with {pair.base.path} failed: {result.cause}"))
            site.files |= no_comparison_page(site.problems[-1], pair.against, overrides)
            continue
        report = msgspec.msgpack.decode(result, type=_ChangeReport)
        site.files |= report.files
        changes.append(Change(pair, *report.figures))
    return changes


def _by_model(runs: list[Summary]) -> Models:
    models: Models = {}
    for run in sorted(runs, key=lambda run: (run.configuration.sort_key, str(run.fact("date") or ""), run.path)):
        models.setdefault(run.model, []).append(run)
    return models
