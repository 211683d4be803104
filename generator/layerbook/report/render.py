"""Jinja, set up so that text from a trace stays text in HTML, in Markdown and under other plugins."""

from __future__ import annotations

import difflib
import html
import json
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from layerbook.analysis.compare.result import MEANINGS
from layerbook.collection.cache import digest
from layerbook.model.errors import SiteError
from layerbook.model.text import printable
from layerbook.model.units import counted, human, listed
from layerbook.report.addresses import ASSETS, root_from
from layerbook.report.compiled import CompiledTemplates
from layerbook.report.table_rows import rows_html
from layerbook.report.widgets import Table, Widgets

Files = dict[str, bytes]

_PACKAGE = Path(__file__).parents[1]
# Inside the package in a wheel; at the top of the repository in a checkout.
TEMPLATES = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parents[1] / "templates"

_COMPILED = CompiledTemplates()

_ACTIVE = re.compile(r"""[&<>"'`*{}\[\]\\|$~^@]|(?<![^\W_])_|_(?![^\W_])|==|\+\+|:(?=\S)|#(?![\w=])|www\.""")
# A quoted name; or a word with a character that is active, or that GitHub links, less its closing punctuation.
_MAY_BE_ACTIVE = re.compile(
    r"(“[^”]{0,200}”|[^\s(“]{0,200}?(?:[&<>\"`*{}\[\]\\|$~^@#_]|==|\+\+|:(?=\S)|www\.|GH-\d)\S*?(?=[.,;:)]*(?:\s|$)))"
)


def escape(value: object) -> Markup:
    return value if isinstance(value, Markup) else _escaped(str(value))


@lru_cache(maxsize=10_000)
def _escaped(text: str) -> Markup:
    return Markup(_as_text(text))


@lru_cache(maxsize=20_000)
def _as_text(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"&#{ord(match[0][0])};{match[0][1:]}", printable(text))


def _rows(table: Table, page_link: str) -> Markup:
    return Markup(rows_html(table, page_link, _as_text))


def _code(text: str) -> Markup:
    """A name in Markdown that people may read unrendered. Only what would break out of a code span needs escapes."""
    text = printable(text if len(text) <= 160 else f"{text[:60]}…{text[-99:]}")
    if re.search(r"[`|<>\\]|\]\(|^\s*$", text):
        return Markup(f"<code>{escape(text)}</code>")  # still code, or GitHub would make a link of #12
    return Markup(f"`{text}`")


def _prose(text: str) -> Markup:
    """A sentence for the same readers. A name in quotes, and any word that Markdown or GitHub would act on, is code."""
    pieces = _MAY_BE_ACTIVE.split(printable(text))
    # What stands between the matches holds nothing but letters, digits and plain punctuation.
    return Markup("".join(_code(piece.strip("“”")) if place % 2 else piece for place, piece in enumerate(pieces)))


def _title(text: str) -> Markup:
    """A title for the front matter. Themes put it into their pages as it is, so it must be HTML already."""
    safe = html.escape(printable(text)).replace("{", "&#123;")
    return Markup(json.dumps(safe, ensure_ascii=False))


@cache
def _environment(overrides: Path | None) -> jinja2.Environment:
    builtin = jinja2.FileSystemLoader(TEMPLATES)
    loaders = [jinja2.FileSystemLoader(overrides)] if overrides else []
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*loaders, builtin, jinja2.PrefixLoader({"layerbook": builtin})]),
        autoescape=True,
        finalize=escape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=_COMPILED,
    )
    environment.filters.update(human=human, counted=counted, listed=listed, page_title=_title, code=_code, prose=_prose)
    environment.filters["rows"] = _rows
    environment.globals["verdicts"] = MEANINGS
    return environment


def reload_templates(overrides: Path | None) -> str:
    """Forget the loaded templates, which a new override would not displace, and give a digest of their sources."""
    _environment.cache_clear()
    files = [*TEMPLATES.glob("*.j2"), *(overrides.rglob("*") if overrides else ())]
    return digest(*(part for file in sorted(files) if file.is_file() for part in (ascii(file.name), file.read_bytes())))


@lru_cache(maxsize=1)
def keep_templates_current(overrides: Path | None, templates_digest: str) -> None:
    """For a worker that serves one build after another: it forgets its templates whenever the digest changes."""
    _environment.cache_clear()


def unused_overrides(overrides: Path | None) -> list[str]:
    """Jinja ignores a misspelt file or block without a word."""
    builtin, remarks = sorted(path.name for path in TEMPLATES.glob("*.j2")), []
    for file in sorted(overrides.iterdir()) if overrides else ():
        if file.name in builtin:
            known = {*_blocks(TEMPLATES / file.name), *_blocks(TEMPLATES / "base.md.j2")}
            unknown = [block for block in _blocks(file) if block not in known and b"extends" in file.read_bytes()]
            remarks += [f"{file.name} has no block `{block}`; it has {', '.join(sorted(known))}" for block in unknown]
        elif close := difflib.get_close_matches(file.name, builtin, 1, 0.8):
            remarks.append(f"{file.name} overrides no template; did you mean {close[0]}?")
    return remarks


def _blocks(template: Path) -> list[str]:
    return re.findall(r"{%[-+]?\s*block\s+(\w+)", template.read_text(encoding="utf-8", errors="replace"))


def render(template: str, overrides: Path | None = None, **context: Any) -> str:
    try:
        return _environment(overrides).get_template(template).render(context)
    except jinja2.TemplateSyntaxError as error:
        raise SiteError(f"{error.filename}, line {error.lineno}: {error.message}") from None
    except (jinja2.TemplateError, RecursionError) as error:
        if not overrides:
            raise
        hint = f'; an override extends "layerbook/{template}"' if isinstance(error, RecursionError) else ""
        raise SiteError(f"the template {template} in {overrides} failed: {error}{hint}") from None


def render_page(template: str, folder: str, widgets: Widgets, overrides: Path | None, **context: Any) -> Files:
    """A page, and the data file beside it where it has tables or charts."""
    root, prefix = root_from(folder), f"{folder}/" if folder else ""
    page = {"root": root, "assets": root + ASSETS, "tables": widgets.tables, "charts": widgets.charts}
    files = {f"{prefix}index.md": render(template, overrides, data="data.js", **page, **context).encode()}
    if widgets.tables or widgets.extra:
        files[f"{prefix}data.js"] = widgets.script()
    return files
