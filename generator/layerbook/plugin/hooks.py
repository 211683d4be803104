"""The MkDocs plugin. It adds the reports as generated files, so nothing lands in the working tree."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jinja2
from mkdocs.config import base, config_options
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin, CombinedEvent, event_priority, get_plugin_logger
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.nav import Navigation
from mkdocs.structure.pages import Page
from mkdocs.utils import get_relative_url
from mkdocs.utils.templates import TemplateContext

from layerbook.build import Site, site_under_way, size_cautions
from layerbook.model.errors import SiteError, one_line_a_cause
from layerbook.model.text import printable
from layerbook.plugin import navigation, search, serving
from layerbook.plugin.conversion import Conversions, ReportPage
from layerbook.plugin.frames import Frames, can_share_frames
from layerbook.plugin.raw_traces import leave_out_traces
from layerbook.progress import progress_bars
from layerbook.report.compiled import CompiledTemplates
from layerbook.report.embed import with_embeds
from layerbook.report.render import unused_overrides

log = get_plugin_logger("layerbook")
_COMPILED_THEME = CompiledTemplates()


def _size_bytes(folder: str) -> int:
    with os.scandir(folder) as entries:
        return sum(
            _size_bytes(one.path) if one.is_dir(follow_symlinks=False) else one.stat(follow_symlinks=False).st_size
            for one in entries
        )


class _Section(config_options.Type[str]):
    def __init__(self) -> None:
        super().__init__(str, default="reports")

    def run_validation(self, value: object) -> str:
        section = super().run_validation(value).strip("/")
        if not re.fullmatch(r"\.?|\w[\w.-]*(/\w[\w.-]*)*", section):
            raise base.ValidationError("must be a folder within the site, such as `reports`, or `.` for its root")
        return "" if section == "." else section


class Options(base.Config):
    traces = config_options.Type(str, default="traces")
    section = _Section()
    title = config_options.Type(str, default="Performance")
    templates = config_options.Optional(config_options.Dir(exists=True))


class LayerbookPlugin(BasePlugin[Options]):
    site: Site
    # For a build into a draft: says, of a file's name and content, whether the site holds that already.
    keeps: Callable[[str, bytes], bool] | None = None

    def __init__(self) -> None:
        self._of_build = ExitStack()  # its workers and progress bars

    def on_startup(self, **_: Any) -> None:
        """MkDocs keeps a plugin that has this event from one build to the next, so a server sees the latest site."""

    def on_config(self, config: MkDocsConfig) -> None:
        self._traces = Path(config.config_file_path or ".").parent / self.config.traces
        self._overrides = Path(self.config.templates) if self.config.templates else None
        self._pages: set[str] = set()
        self._kept_bytes = 0
        self._frames: Frames | None = None
        # The 404 page is served at any depth, so only the site's address can lead it to its styles.
        if not config.site_url and (address := os.environ.get("LAYERBOOK_SITE_URL")):
            config.site_url = f"{address.rstrip('/')}/"
        search.configure_offline(config)

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        try:
            with progress_bars() as progress:
                under_way = site_under_way(self._traces, self._overrides, progress)
                self.site, self._last_files = self._of_build.enter_context(under_way)
        except SiteError as error:
            raise PluginError(f"layerbook: {printable(str(error))}") from None
        for line in one_line_a_cause([*self.site.problems, *unused_overrides(self._overrides)]):
            log.warning(printable(line))
        self._models = {self._uri(path): model for model, path in self.site.landings.items()}  # by their first pages
        leave_out_traces(files, Path(config.docs_dir), self._traces, self.site.entries)
        self._taken = {file.dest_uri: file for file in files if not file.inclusion.is_excluded()}
        for path, content in self.site.files.items():
            file = self._file(path, content, config)
            if file.is_documentation_page():
                self._pages.add(file.src_uri)
            elif self._is_kept(file, content):
                continue
            files.append(file)
        self._progress, self._done = self._of_build.enter_context(progress_bars()), 0
        return files

    def _file(self, path: str, content: bytes, config: MkDocsConfig) -> File:
        file = File.generated(config, self._uri(path), content=content, inclusion=InclusionLevel.NOT_IN_NAV)
        if file.dest_uri in self._taken:
            raise PluginError(
                f"layerbook: the reports would replace {self._taken[file.dest_uri].src_uri}; "
                "set the plugin's `section` to a folder that the site does not use"
            )
        return file

    @event_priority(200)  # first, so that other plugins see the embeds
    def on_page_content(self, html: str, /, *, page: Page, **_: Any) -> str:
        if page.file.src_uri in self._pages:
            self._advance()
            return html
        root = get_relative_url(self._uri("index.html"), page.url).removesuffix("index.html")

        def warn(cause: str) -> None:
            log.warning(printable(f"{page.file.src_uri}: {cause}"))

        return with_embeds(html, root, self.site.entry_named, self._overrides, warn)

    def _advance(self) -> None:
        """Each page passes twice: once to be converted, and once to be written."""
        self._done += 1
        what = "Converting pages" if self._done <= len(self._pages) else "Writing pages"
        self._progress(what, (self._done - 1) % len(self._pages) + 1, len(self._pages))

    def on_nav(self, nav: Navigation, /, *, config: MkDocsConfig, files: Files) -> Navigation:
        conversions: Conversions = {}
        by_uri = files.src_uris

        def page(title: str, path: str) -> Page:
            made = ReportPage(title, by_uri[self._uri(path)], config, conversions)
            made.is_overview = path == "index.md"
            return made

        overview, title = by_uri[self._uri("index.md")].page, self.config.title if self.config.section else None
        nav = navigation.with_reports(nav, overview, title, page, self.site)
        unlisted = self._pages - {one.file.src_uri for one in nav.pages}
        self._unlisted = [ReportPage(None, file, config, conversions) for file in files if file.src_uri in unlisted]
        return nav

    def on_env(self, env: jinja2.Environment, /, *, config: MkDocsConfig, files: Files) -> None:
        self._frames = Frames(self._unlisted, env) if can_share_frames(config) else None
        if self._frames:  # so nothing else has a hand in how the theme is compiled
            env.bytecode_cache = _COMPILED_THEME

    @event_priority(50)
    def _shorten_for_search(self, context: TemplateContext, /, *, page: Page, config: MkDocsConfig, **_: Any) -> None:
        self._content = page.content
        if page.file.src_uri in self._models:  # a model is found by its first page, even where that adds little
            page.meta.get("search", {}).pop("exclude", None)
        if page.file.src_uri in self._pages and page.content and page.file.src_uri != self._uri("reference/index.md"):
            page.content = search.searched_part(page.content, self._models.get(page.file.src_uri))
            if page.file.src_uri == self._uri("find/index.md"):
                page.content += search.ways_to_layers(self.site.layer_words, config)

    @event_priority(-50)
    def _restore_after_search(self, context: TemplateContext, /, *, page: Page, **_: Any) -> None:
        if page.file.src_uri in self._pages:
            page.content, self._context = self._content, context
            self._advance()

    on_page_context = CombinedEvent(_shorten_for_search, _restore_after_search)

    def on_post_page(self, output: str, /, *, page: Page, **_: Any) -> str:
        if page.file.src_uri not in self._pages:
            return output
        if self._frames:
            output = self._frames.finished(output, page, self._context)
        # MkDocs writes no page that is empty.
        return "" if self.keeps and self._is_kept(page.file, output.encode(errors="xmlcharrefreplace")) else output

    def _is_kept(self, file: File, content: bytes) -> bool:
        is_kept = bool(self.keeps and self.keeps(file.dest_uri, content))
        self._kept_bytes += len(content) * is_kept
        return is_kept

    @event_priority(200)  # first, so that other plugins find the whole site
    def _write_last_files(self, *, config: MkDocsConfig) -> None:
        for path, content in self._last_files().items():
            if not self._is_kept(file := self._file(path, content, config), content):
                file.copy_file()
        self._of_build.close()

    @event_priority(-100)
    def _finish(self, *, config: MkDocsConfig) -> None:
        search.write_offline(config)
        log.info(f"Built {self.site.contents}.")
        for caution in size_cautions(_size_bytes(config.site_dir) + self._kept_bytes):
            log.warning(caution)

    on_post_build = CombinedEvent(_write_last_files, _finish)

    def on_build_error(self, *, error: Exception) -> None:
        self._of_build.close()

    def on_shutdown(self) -> None:
        """Ctrl-C is no error to MkDocs."""
        self._of_build.close()

    def on_serve(self, server: LiveReloadServer, /, *, config: MkDocsConfig, builder: Callable[..., Any]) -> None:
        serving.follow_traces(server, self._traces)
        serving.explain_missing_pages(server, lambda: self.site.problems)
        if self.config.templates:
            server.watch(self.config.templates)

    def _uri(self, path: str) -> str:
        return posixpath.join(self.config.section, path)
