"""The page of one model."""

from layerbook.report.model_page.page import model_page

__all__ = ["model_page"]
