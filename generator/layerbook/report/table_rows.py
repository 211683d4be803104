"""The rows of a table as HTML. A page has hundreds of cells, over which Jinja takes longer than over all the rest."""

from __future__ import annotations

from collections.abc import Callable

from layerbook.report.widgets import Cell, Table

Escape = Callable[[str], str]

_STATUSES = ("status", "verdict", "trend")
_SHORT_SHAPE = 20  # characters; a longer one may be cut off, and gets a tooltip


def rows_html(table: Table, page_link: str, escape: Escape) -> str:
    """`page_link` leads to the page that links such as `#layer-3` are within."""
    rows = ("".join([_cell(cell, page_link, escape) for cell in row]) for row in table.preview_rows)
    return "".join(f"<tr>{row}</tr>\n" for row in rows)


def _cell(cell: Cell, page_link: str, escape: Escape) -> str:
    content = _with_breaks(cell, escape)
    if cell.link:
        content = f'<a href="{escape(page_link) if cell.link[0] == "#" else ""}{escape(cell.link)}">{content}</a>'
    return f'<td class="{escape(cell.classes)}"{_attribute(cell, escape)}>{content}</td>'


def _attribute(cell: Cell, escape: Escape) -> str:
    if cell.key == "family":
        return f' data-family="{escape(cell.text)}"'
    if cell.key in _STATUSES:
        return f' data-status="{escape(cell.text)}"'
    if cell.key == "share_pct" and cell.value:
        return f' style="--share:{round(cell.value, 1)}%"'
    return f' title="{escape(cell.text)}"' if "shape" in cell.key and len(cell.text) > _SHORT_SHAPE else ""


def _with_breaks(cell: Cell, escape: Escape) -> str:
    """A line may break after a module's name, and between sizes, but not within one."""
    if "lb-sizes" in cell.classes:
        shapes = (",<wbr>".join(map(escape, shape.split(","))) for shape in cell.text.split(" "))
        return " ".join(f"<span>{shape}</span>" for shape in shapes)
    return "/<wbr>".join(map(escape, cell.text.split("/"))) if "/" in cell.text else escape(cell.text)
