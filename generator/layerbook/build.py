"""From a traces folder to all the files of its reports: which work is done for each run and pair, and in what order."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from layerbook.analysis.compare import compare
from layerbook.analysis.compare.result import Verdict
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.repeats import Recording, group_repeats, median_first
from layerbook.analysis.series import lacking_layers
from layerbook.analysis.summary import Summary, summarise
from layerbook.collection import cache
from layerbook.collection.batch import Progress, Task, no_progress, run_tasks
from layerbook.collection.discovery import list_traces
from layerbook.collection.jobs import rank_in_name
from layerbook.collection.loader import Entry, list_entries, split_part
from layerbook.collection.parallel import work_ahead, workers_kept
from layerbook.collection.successors import former_path, stand_in_for, successor_of
from layerbook.model.errors import Problem, TraceError
from layerbook.model.membership import Membership
from layerbook.model.predecessor import Predecessor
from layerbook.model.run import Run
from layerbook.model.units import counted, human
from layerbook.report.assets import asset_files, chart_files
from layerbook.report.changes import ComparedPair, Pair, pairs_to_compare
from layerbook.report.comparison.page import comparison_page, no_comparison_page
from layerbook.report.comparison.words import main_cause
from layerbook.report.find import Searchable, find_page, layer_words, searchable
from layerbook.report.job_page import job_page
from layerbook.report.job_plan import FirstFix, first_fix_of_job
from layerbook.report.model_page import model_page
from layerbook.report.overview import overview_page
from layerbook.report.picker import picker_page
from layerbook.report.problem_page import problem_pages
from layerbook.report.reference import reference_page
from layerbook.report.render import Files, keep_templates_current, reload_templates
from layerbook.report.run_page import run_page
from layerbook.report.runs_table import Models, landing_folder
from layerbook.report.signposts import signposts
from layerbook.survey import Survey, load_member, standing_for_job, survey

NEAR_PAGES_LIMIT_BYTES = 800_000_000


@dataclass
class Site:
    folder: Path  # that the paths start from
    files: Files = field(default_factory=dict)
    landings: dict[str, str] = field(default_factory=dict)  # each model's first page
    entries: dict[str, Entry] = field(default_factory=dict)  # of the runs, by path
    exported: dict[str, str] = field(default_factory=dict)  # by the path that a run had, the one of its export
    ranks: dict[str, int] = field(default_factory=dict)  # by path
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[Problem] = field(default_factory=list)
    layer_words: list[str] = field(default_factory=list)
    row_count: int = 0  # of the overview, where a job is one run

    def entry_named(self, path: str) -> Entry | None:
        """The run at this path, or the export that has taken its place."""
        if entry := self.entries.get(self.exported.get(path, path)):
            return entry
        # An older export does not say what it was made from, and none keeps a name that may be a host's.
        file, part = split_part(path)
        export = stand_in_for(self.folder / file, self.folder)
        held = [entry for entry in self.entries.values() if entry.file == export]
        if export and export == successor_of(self.folder / file):
            return next((entry for entry in held if entry.part == part), None)
        return next((entry for entry in held if self.ranks.get(entry.path) == rank_in_name(path)), None)

    def add_run(self, entry: Entry, report: _RunReport) -> None:
        self.entries[entry.path] = entry
        self.files |= report.files
        self.problems += [Problem(entry.path, warning) for warning in report.summary.warnings]
        if (rank := report.summary.fact("rank")) is not None:
            self.ranks[entry.path] = int(rank)
        former = former_path(split_part(entry.path)[0], report.predecessor)
        if former and not os.path.lexists(self.folder / split_part(former)[0]):
            self.exported[former] = entry.path

    @property
    def contents(self) -> str:
        """What was built and what was skipped, for a closing line."""
        parts = [f"{counted(self.row_count, 'run')} of {counted(len(self.landings), 'model')}"]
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
    for_job: FirstFix | None
    predecessor: Predecessor | None


class _ChangeReport(msgspec.Struct):
    files: Files
    figures: tuple[Verdict, float, float, float | None, str | None]


class _Style(NamedTuple):
    """What a page depends on besides its run. It travels to workers, which may outlive a build."""

    overrides: Path | None
    digest: str  # of the templates

    def load(self) -> Path | None:
        keep_templates_current(self.overrides, self.digest)
        return self.overrides


class _Source(NamedTuple):
    entry: Entry
    membership: Membership | None = None


@dataclass
class _Row:
    """What stands in overviews, sweeps, histories and comparisons: a run by itself, or a whole job."""

    summary: Summary
    source: _Source  # of its layers
    searchable: list[Searchable]
    ranks: list[Summary] = field(default_factory=list)
    repeats: list[_Row] = field(default_factory=list)  # the other recordings that it stands for

    @property
    def recordings(self) -> list[_Row]:
        return [self, *self.repeats]

    @property
    def members(self) -> list[Summary]:
        """All that has a page but no row of its own."""
        return [*(one.summary for one in self.repeats), *(rank for one in self.recordings for rank in one.ranks)]


def build_site(traces: Path, overrides: Path | None = None, progress: Progress = no_progress) -> Site:
    with site_under_way(traces, overrides, progress) as (site, last_files):
        site.files |= last_files()
    return site


@contextmanager
def site_under_way(
    traces: Path, overrides: Path | None, progress: Progress
) -> Iterator[tuple[Site, Callable[[], Files]]]:
    """A site, and what gives the few files that it still lacks. A worker makes those while the block uses the rest."""
    with workers_kept():
        # In a function of its own, so that all it has read is freed before the block begins.
        site, wait_for_charts = _all_but_charts(traces, overrides and overrides.resolve(), progress)

        def last_files() -> Files:
            wait_for_charts()
            return chart_files()

        yield site, last_files
    cache.prune()


def _all_but_charts(traces: Path, overrides: Path | None, progress: Progress) -> tuple[Site, Callable[[], object]]:
    """With what waits until the charts' scripts are cached."""
    style, listing = _Style(overrides, reload_templates(overrides)), list_traces(traces)
    entries, problems = list_entries(listing)
    site = Site(listing.folder, problems=listing.problems + listing.remarks + problems)
    found = survey(entries, progress, partial(_report_of, style), f"run page {style.digest}")
    site.problems += found.others.problems
    site.passed_over = listing.passed_over + found.others.passed_over
    rows = _add_runs_and_jobs(site, found, style, progress)
    _flag_missing_layers(site, rows, style, progress)
    rows = _with_repeats_joined(rows)
    pairs, problems = pairs_to_compare([row.summary for row in rows], _other_names(site, rows))
    site.problems += [] if listing.single else problems
    for problem in problems:
        site.files |= no_comparison_page(problem, "baseline", overrides)
    changes = _add_changes(site, pairs, {row.summary.path: row for row in rows}, style, progress)
    wait_for_charts = work_ahead(chart_files)  # the workers are idle by now
    _add_site_wide_pages(site, entries, rows, changes, overrides)
    site.files |= asset_files()
    site.row_count = len(rows)
    return site, wait_for_charts


def _add_site_wide_pages(
    site: Site, entries: list[Entry], rows: list[_Row], changes: list[ComparedPair], overrides: Path | None
) -> None:
    models = _by_model([row.summary for row in rows])
    for model, group in models.items():
        repeats = [one.summary for row in rows if row.repeats and row.summary.model == model for one in row.recordings]
        site.files |= model_page(
            model, group, [one for one in changes if one.pair.new.model == model], repeats, overrides
        )
        site.landings[model] = f"{landing_folder(model, group)}/index.md"
    site.files |= overview_page(models, changes, site.problems, site.passed_over, overrides)
    site.files |= find_page([(row.summary, row.searchable) for row in rows], overrides)
    site.layer_words = layer_words(row.searchable for row in rows)
    site.files |= picker_page(models, [one for row in rows for one in row.members], overrides)
    site.files |= reference_page(overrides)
    members = {row.summary.path: row.members for row in rows}
    site.files = signposts(entries, site.entries, members, site.exported, site.files, overrides) | site.files
    site.files = problem_pages(site.problems, site.entries, overrides) | site.files


def _add_runs_and_jobs(site: Site, found: Survey, style: _Style, progress: Progress) -> list[_Row]:
    """A rank's page tells of its job, and so is made only now."""
    alone = [_Source(entry) for entry, _ in found.others.results]
    contents = {entry.path: made for entry, made in found.others.results if made}
    members = [_Source(*pair) for job in found.jobs for pair in zip(job.entries, job.memberships, strict=True)]
    unmade = [source for source in alone + members if source.entry.path not in contents]
    tasks = [
        Task((entry,), partial(_report_member, style, membership), f"rank page {style.digest} {membership}")
        for entry, membership in unmade
    ]
    for source, result in zip(unmade, run_tasks(tasks, "Writing ranks' pages", progress), strict=True):
        if isinstance(result, TraceError):
            site.problems.append(result.problem)
        else:
            contents[source.entry.path] = result

    reports = {}
    for entry, _ in alone + members:
        if content := contents.pop(entry.path, None):
            reports[entry.path] = msgspec.msgpack.decode(content, type=_RunReport)
            site.add_run(entry, reports[entry.path])

    rows = [_Row(report.summary, one, report.searchable) for one in alone if (report := reports.get(one.entry.path))]
    for job in found.jobs:
        typical = _Source(job.entries[job.job.typical], job.memberships[job.job.typical])
        if report := reports.get(typical.entry.path):
            summary = job.summary(report.summary)
            ranks = [reports[entry.path].summary for entry in job.entries if entry.path in reports]
            rows.append(_Row(summary, typical, report.searchable, ranks))
            fixes = {rank.path: fix for rank in ranks if (fix := reports[rank.path].for_job)}
            site.files |= job_page(job.job, summary, style.overrides, fixes)
    return rows


def _flag_missing_layers(site: Site, rows: list[_Row], style: _Style, progress: Progress) -> None:
    """What only a model's other runs show belongs on a run's own page too, which is then made again."""
    lacks = lacking_layers(row.summary for row in rows)
    flagged = [row for row in rows if row.summary.path in lacks]
    entries = [replace(row.source.entry, lacks=lacks[row.summary.path]) for row in flagged]
    tasks = [Task((entry,), partial(_report_member, style, None), f"flagged page {style.digest}") for entry in entries]
    for row, entry, result in zip(flagged, entries, run_tasks(tasks, "Flagging runs", progress), strict=True):
        if isinstance(result, TraceError):
            site.problems.append(result.problem)
            continue
        report = msgspec.msgpack.decode(result, type=_RunReport)
        row.summary, row.source, site.entries[entry.path] = report.summary, _Source(entry), entry
        site.files |= report.files


def _with_repeats_joined(rows: list[_Row]) -> list[_Row]:
    """The recording with the median time stands for its repeats."""

    def recording(row: _Row) -> Recording:
        run = row.summary
        return Recording(run.path, run.facts, run.basis, run.layer_count, run.totals.flops)

    joined = []
    for group in group_repeats(rows, recording):
        usual, *others = median_first(group, lambda row: row.summary.totals.time_us)
        usual.repeats, usual.summary.recordings = others, len(group)
        joined.append(usual)
    return joined


def _other_names(site: Site, rows: list[_Row]) -> dict[str, Summary]:
    """A baseline may name a row by one of its ranks or repeats, or by the trace that an export was made from."""
    names = {one.path: row.summary for row in rows for one in (row.summary, *row.members)}
    baselines = {str(path) for row in rows if (path := row.summary.fact("baseline"))}
    stand_ins = {path: site.entry_named(path) for path in baselines - names.keys()}
    return names | {path: names[entry.path] for path, entry in stand_ins.items() if entry and entry.path in names}


def _report_of(style: _Style, run: Run) -> bytes:
    evidence = Evidence(run)
    # The index of layers would otherwise hold each job's as often as it has ranks.
    is_indexed = not run.membership or run.membership.is_typical
    page, layers = run_page(evidence, style.load()), searchable(run) if is_indexed else []
    report = _RunReport(page, summarise(evidence), layers, first_fix_of_job(evidence), run.predecessor)
    return msgspec.msgpack.encode(report)


def _report_member(style: _Style, membership: Membership | None, entry: Entry) -> bytes:
    return _report_of(style, load_member(entry, membership))


def _report_change(
    style: _Style, folder: str, base_count: int, memberships: list[Membership | None], *entries: Entry
) -> bytes:
    runs = list(map(standing_for_job, map(load_member, entries, memberships)))
    result = compare(runs[:base_count], runs[base_count:])
    figures = (result.verdict, result.base_us, result.new_us, result.total_ratio, main_cause(result))
    return msgspec.msgpack.encode(_ChangeReport(comparison_page(result, folder, style.load()), figures))


def _add_changes(
    site: Site, pairs: list[Pair], rows: dict[str, _Row], style: _Style, progress: Progress
) -> list[ComparedPair]:
    tasks = []
    for pair in pairs:
        base, new = rows[pair.base.path].recordings, rows[pair.new.path].recordings
        entries, memberships = (
            tuple(one.source.entry for one in base + new),
            [one.source.membership for one in base + new],
        )
        work = partial(_report_change, style, pair.folder, len(base), memberships)
        tasks.append(Task(entries, work, f"{pair.folder} {style.digest} {len(base)} {memberships}"))
    changes = []
    for pair, result in zip(pairs, run_tasks(tasks, "Comparing runs", progress), strict=True):
        if isinstance(result, TraceError):
            site.problems.append(Problem(pair.new.path, f"comparing it with {pair.base.path} failed: {result.cause}"))
            site.files |= no_comparison_page(site.problems[-1], pair.against, style.overrides)
            continue
        report = msgspec.msgpack.decode(result, type=_ChangeReport)
        site.files |= report.files
        changes.append(ComparedPair(pair, *report.figures))
    return changes


def _by_model(runs: list[Summary]) -> Models:
    models: Models = {}
    for run in sorted(runs, key=lambda run: (run.configuration.sort_key, str(run.fact("date") or ""), run.path)):
        models.setdefault(run.model, []).append(run)
    return models
