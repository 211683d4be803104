"""Keeps `mkdocs serve` in step with the traces."""

from __future__ import annotations

import glob
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mkdocs.livereload import LiveReloadServer

from layerbook.collection.meta import SUFFIX

_POLL_S = 0.5
# MkDocs reloads every page but its 404, so a page that was gone for one build would never come back.
_RETRY = b"""<script>
setInterval(() => fetch(location.href).then((reply) => reply.ok && location.reload(), () => {}), 1000);
</script>"""


def follow_traces(server: LiveReloadServer, traces: Path) -> None:
    """MkDocs' own watcher ends with the folder that it watches, and cannot wait for a file that is not there yet.

    So we look at the traces ourselves, and write to a file that it does watch.
    """
    folder, first = TemporaryDirectory(prefix="layerbook-"), _state(traces)
    server.watch(folder.name)

    def poll() -> None:
        with folder:
            seen, changes = first, 0
            while not server.observer.stopped_event.wait(_POLL_S):
                if (now := _state(traces)) != seen:
                    seen, changes = now, changes + 1
                    with suppress(OSError):
                        Path(folder.name, "changes").write_text("." * changes)

    threading.Thread(target=poll, daemon=True).start()


def retry_missing_pages(server: LiveReloadServer) -> None:
    error_page = server.error_handler
    server.error_handler = lambda code: (error_page(code) or b"<!doctype html>Not found") + _RETRY


def _state(traces: Path) -> dict[str, tuple[int, int, int]]:
    state = {}
    for path in _files_that_matter(traces):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116  (paths stay text: a zoo has thousands, twice a second)
            state[path] = (status.st_ino, status.st_size, status.st_mtime_ns)
    return state


def _files_that_matter(traces: Path) -> Iterator[str]:
    if traces.is_file():  # with its companions, and the declarations above it
        yield from map(str, traces.parent.glob(f"{glob.escape(traces.name.partition('.')[0])}*"))
        yield from (str(folder / SUFFIX) for folder in traces.resolve().parents)
        return
    for folder, folders, files in os.walk(traces):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (f"{folder}/{name}" for name in files)
