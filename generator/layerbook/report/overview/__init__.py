"""The first page of a site."""

from layerbook.report.overview.page import overview_page

__all__ = ["overview_page"]
