"""A comparison as Markdown for a job summary or a pull request."""

from __future__ import annotations

from layerbook.analysis.compare.breakdown import by_family
from layerbook.analysis.compare.folders import FolderComparison
from layerbook.analysis.compare.result import Comparison
from layerbook.report.comparison import words
from layerbook.report.render import render


def as_markdown(result: Comparison | FolderComparison) -> str:
    folders = result if isinstance(result, FolderComparison) else None
    comparisons = result.comparisons if isinstance(result, FolderComparison) else [result]
    return render("job_summary.md.j2", folders=folders, comparisons=comparisons, words=words, by_family=by_family)
