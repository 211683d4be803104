"""Spares Markdown most of its work on the reports.

A report is a few headings between large blocks of finished HTML, which Python-Markdown would parse twice over.
So the blocks are set aside. What remains is the same for most runs of a model, and is converted only once.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from mkdocs.structure.pages import Page
from mkdocs.structure.toc import TableOfContents

_OPENING = re.compile(r"<(?<![^\n]<)(div|dl|figure|details|ol|ul|p|blockquote)[ >]")  # at a line's start; `^` is slower
_PLACEHOLDER = re.compile(r"<!--layerbook-block-(\d+)-->")
# Only a template override brings these: code fences, Markdown within HTML, comments, and links to be checked.
_NEEDS_MARKDOWN = ("```", "~~~", " markdown>", " markdown=", " markdown ", "<!--", "](", "]:", "--8<--")


@dataclass
class Converter:
    _done: dict[str, tuple[str, TableOfContents, set[str]]] = field(default_factory=dict)
    _current: tuple[str, str, list[str]] | None = None

    def before(self, markdown: str) -> str:
        """What MkDocs needs to convert of this page."""
        self._current = None
        if any(sign in markdown for sign in _NEEDS_MARKDOWN):
            return markdown
        rest, blocks = set_blocks_aside(markdown)
        self._current = (markdown, rest, blocks)
        return "" if rest in self._done else rest

    def after(self, html: str, page: Page) -> str:
        """The whole page, as if MkDocs had converted all of it."""
        if not self._current:
            return html
        page.markdown, rest, blocks = self._current
        html, page.toc, anchors = self._done.setdefault(rest, (html, page.toc, page.present_anchor_ids or set()))
        html = _PLACEHOLDER.sub(lambda match: blocks[int(match[1])], html)
        page.present_anchor_ids = anchors | set(re.findall(r' id="([^"]+)"', html))
        return html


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
