"""MkDocs' log, as the messages of a command."""

from __future__ import annotations

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import click

from layerbook.model.text import printable

_WORTH_TELLING = ("layerbook: ", "Serving on", "Detected file changes")


class _Echo(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        if record.levelno > logging.INFO:
            click.echo(f"{record.levelname.capitalize()}: {text.removeprefix('layerbook: ')}", err=True)
        elif any(part in text for part in _WORTH_TELLING):
            click.echo(text.removeprefix("layerbook: "))


@contextmanager
def mkdocs_log(*, with_progress: bool = False) -> Iterator[None]:
    """Meanwhile a polite kill acts like Ctrl-C, so that drafts and temporary folders are cleared away."""
    logger, handler = logging.getLogger("mkdocs"), _Echo()
    level, on_kill = logger.level, signal.signal(signal.SIGTERM, signal.default_int_handler)
    logger.setLevel(logging.INFO if with_progress else logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        signal.signal(signal.SIGTERM, on_kill)
