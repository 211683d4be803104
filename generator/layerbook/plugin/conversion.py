"""Spares Markdown most of its work on the reports.

A report is a few headings between large blocks of finished HTML, which Python-Markdown would parse twice over.
So the blocks are set aside. What remains is the same for most runs of a model, and is converted only once.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from mkdocs.structure.toc import TableOfContents

_OPENING = re.compile(r"<(?<![^\n]<)(div|dl|figure|details|ol|ul|p|blockquote)[ >]")  # at a line's start; `^` is slower
_PLACEHOLDER = re.compile(r"<!--layerbook-block-(\d+)-->")
_ANCHOR = re.compile(r' id="([^"]+)"')
# Only a template override brings these: code fences, Markdown within HTML, comments, and links to be checked.
_NEEDS_MARKDOWN = ("```", "~~~", " markdown>", " markdown=", " markdown ", "<!--", "](", "]:", "--8<--")


class _Converted(NamedTuple):
    pieces: list[str]  # HTML, and between each two the number of a block
    toc: TableOfContents
    anchors: set[str]


Conversions = dict[str, _Converted]  # by what remains of a page


class ReportPage(Page):
    """Plugins see its whole Markdown, and its whole HTML."""

    is_overview = False

    def __init__(self, title: str | None, file: File, config: MkDocsConfig, conversions: Conversions) -> None:
        super().__init__(title, file, config)
        self._conversions = conversions

    @property
    def is_index(self) -> bool:
        """Each is an `index.md`. Under `navigation.indexes`, Material would take a section's first for its title."""
        return self.is_overview

    def render(self, config: MkDocsConfig, files: Files) -> None:
        whole = self.markdown or ""
        if any(sign[0] in whole and sign in whole for sign in _NEEDS_MARKDOWN):  # one character is found far sooner
            super().render(config, files)
            return
        rest, blocks = set_blocks_aside(whole)
        if rest not in self._conversions:
            self.markdown = rest
            super().render(config, files)
            pieces = _PLACEHOLDER.split(self.content or "")
            self._conversions[rest] = _Converted(pieces, self.toc, self.present_anchor_ids or set())
            self.markdown = whole
        pieces, self.toc, anchors = self._conversions[rest]
        self.content = "".join(blocks[int(piece)] if place % 2 else piece for place, piece in enumerate(pieces))
        self.present_anchor_ids = anchors | set(_ANCHOR.findall(self.content))


def set_blocks_aside(markdown: str) -> tuple[str, list[str]]:
    """Text from a trace never holds a raw `<`, so counting tags finds the end of a block."""
    rest: list[str] = []
    blocks: list[str] = []
    position = 0
    while opening := _OPENING.search(markdown, position):
        depth = 0
        for tag in re.compile(f"<(/?){opening[1]}[ >]").finditer(markdown, opening.start()):
            if not (depth := depth + (-1 if tag[1] else 1)):
                rest += [markdown[position : opening.start()], f"<!--layerbook-block-{len(blocks)}-->"]
                blocks.append(markdown[opening.start() : tag.end()])
                position = tag.end()
                break
        else:
            break
    return "".join(rest) + markdown[position:], blocks
