"""The MkDocs plugin. It adds the reports as generated files, so nothing lands in the working tree."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mkdocs.config import base, config_options
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import BasePlugin, CombinedEvent, event_priority, get_plugin_logger
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.nav import Navigation
from mkdocs.structure.pages import Page
from mkdocs.utils.templates import TemplateContext

from layerbook.model.errors import SiteError
from layerbook.model.text import printable
from layerbook.plugin import navigation, offline_search
from layerbook.report.site import Site, build_site

log = get_plugin_logger("layerbook")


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

    def on_config(self, config: MkDocsConfig) -> None:
        self._traces = Path(config.config_file_path or ".").parent / self.config.traces
        self._pages: set[str] = set()
        offline_search.configure(config)

    def on_files(self, files: Files, /, *, config: MkDocsConfig) -> Files:
        try:
            self.site = build_site(self._traces, Path(self.config.templates) if self.config.templates else None)
        except SiteError as error:
            raise PluginError(f"layerbook: {printable(str(error))}") from None
        for problem in self.site.problems:
            log.warning(printable(str(problem)))
        taken = {file.dest_uri: file for file in files if not file.inclusion.is_excluded()}
        for path, content in self.site.files.items():
            file = File.generated(config, self._uri(path), content=content, inclusion=InclusionLevel.NOT_IN_NAV)
            if file.dest_uri in taken:
                raise PluginError(
                    f"layerbook: the reports would replace {taken[file.dest_uri].src_uri}; "
                    "set the plugin's `section` to a folder that the site does not use"
                )
            files.append(file)
            self._pages.add(file.src_uri)
        return files

    def on_nav(self, nav: Navigation, /, *, config: MkDocsConfig, files: Files) -> Navigation:
        def page(title: str, path: str) -> Page:
            return Page(title, files.src_uris[self._uri(path)], config)

        overview = files.src_uris[self._uri("index.md")].page
        return navigation.with_reports(
            nav, overview, self.config.title if self.config.section else None, page, self.site
        )

    # Search indexes only what stands above a report's first section: thousands of pages share the headings below.
    @event_priority(50)
    def _shorten_for_search(self, context: TemplateContext, /, *, page: Page, **_: Any) -> None:
        self._content = page.content
        if page.file.src_uri in self._pages and page.content and page.file.src_uri != self._uri("reference/index.md"):
            page.content = page.content.partition("<h2")[0]

    @event_priority(-50)
    def _restore_after_search(self, context: TemplateContext, /, *, page: Page, **_: Any) -> None:
        if page.file.src_uri in self._pages:
            page.content = self._content

    on_page_context = CombinedEvent(_shorten_for_search, _restore_after_search)

    @event_priority(-100)
    def on_post_build(self, *, config: MkDocsConfig) -> None:
        offline_search.write(config)

    def on_serve(self, server: LiveReloadServer, /, *, config: MkDocsConfig, builder: Callable[..., Any]) -> None:
        for folder in filter(None, (self._traces, self.config.templates)):
            server.watch(str(folder))

    def _uri(self, path: str) -> str:
        return posixpath.join(self.config.section, path)
