"""A file that gives no run says why at the address that its run would have, where a reader may have it open."""

from __future__ import annotations

from collections.abc import Container
from pathlib import Path

from layerbook.model.errors import Problem
from layerbook.report.addresses import run_folder
from layerbook.report.render import Files, render_page
from layerbook.report.widgets import Widgets


def problem_pages(problems: list[Problem], runs: Container[str], overrides: Path | None) -> Files:
    files: Files = {}
    for problem in problems:
        if problem.path not in runs:
            files |= render_page("problem.md.j2", run_folder(problem.path), Widgets(), overrides, problem=problem)
    return files
