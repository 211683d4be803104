"""From a traces folder to all the files of its reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from layerbook.collection.discovery import list_traces
from layerbook.collection.loader import list_entries, load_entry
from layerbook.model.errors import CompanionError, NotATraceError, Problem, TraceError
from layerbook.report.assets import asset_files
from layerbook.report.find import find_page, searchable
from layerbook.report.model_page import model_page
from layerbook.report.overview import overview_page
from layerbook.report.reference import reference_page
from layerbook.report.render import Files
from layerbook.report.run_page import run_page
from layerbook.report.runs_table import Models, landing_folder
from layerbook.report.summary import Summary, summarise


@dataclass
class Site:
    files: Files = field(default_factory=dict)
    landings: dict[str, str] = field(default_factory=dict)  # each model's first page
    run_count: int = 0
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[Problem] = field(default_factory=list)


def build_site(traces: Path, overrides: Path | None = None) -> Site:
    listing = list_traces(traces)
    entries, problems = list_entries(listing)
    site = Site(asset_files(), problems=listing.problems + problems)
    runs = []
    for entry in entries:
        try:
            run = load_entry(entry)
        except CompanionError:
            continue
        except TraceError as error:
            (site.passed_over if isinstance(error, NotATraceError) else site.problems).append(error.problem)
            continue
        site.files |= run_page(run, overrides)
        runs.append((summarise(run), searchable(run)))
    models = _by_model([summary for summary, _ in runs])
    site.run_count = len(runs)
    site.problems += [Problem(summary.path, warning) for summary, _ in runs for warning in summary.warnings]
    for model, group in models.items():
        site.files |= model_page(model, group, overrides)
        site.landings[model] = f"{landing_folder(model, group)}/index.md"
    site.files |= overview_page(models, site.problems, site.passed_over, overrides)
    site.files |= find_page(runs, overrides) | reference_page(overrides)
    return site


def _by_model(runs: list[Summary]) -> Models:
    def order(run: Summary) -> tuple[str | float, ...]:
        numbers = (float(run.fact(name) or 0) for name in ("batch_size", "rank"))
        texts = (str(run.fact(name) or "") for name in ("framework", "device", "precision", "variant"))
        return (run.model.casefold(), *texts, *numbers, str(run.fact("date") or ""), run.path)

    models: Models = {}
    for run in sorted(runs, key=order):
        models.setdefault(run.model, []).append(run)
    return models
