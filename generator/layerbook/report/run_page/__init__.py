"""The page of one run."""

from layerbook.report.run_page.page import run_page, run_widgets

__all__ = ["run_page", "run_widgets"]
