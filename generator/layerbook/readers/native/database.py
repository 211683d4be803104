"""Reads plain tables from an untrusted SQLite file. None of the file's own SQL runs, and nothing is written."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from layerbook.model.errors import TraceError
from layerbook.model.limits import EVENTS, LINE_MB, QUERY_SECONDS
from layerbook.readers.source import Source

_BATCH = 500  # of rows to fetch, or of ids to ask for
_INSTRUCTIONS = 100_000  # between two looks at the clock


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._deadline = connection, float("inf")
        connection.text_factory = lambda data: data.decode(errors="replace")
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(LINE_MB.value * 10**6, 10**9))
        connection.set_progress_handler(lambda: time.monotonic() > self._deadline, _INSTRUCTIONS)
        connection.execute("PRAGMA trusted_schema = OFF")
        # A view is a query, and a virtual table has no page of its own.
        listed = self._query("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0")
        self.tables = [str(name) for (name,) in listed]

    def rows(self, table: str, *columns: str, where: str = "", values: Iterable[Any] = ()) -> Iterator[tuple[Any, ...]]:
        """Versions differ: a column that the table lacks is None, and a table that the file lacks has no rows."""
        if table not in self.tables:
            return iter(())
        # This list leaves out generated columns, which are expressions.
        stored = {name for _, name, *_ in self._query(f"PRAGMA table_info({_quoted(table)})")}
        chosen = ", ".join(_quoted(column) if column in stored else "NULL" for column in columns)
        return self._query(f"SELECT {chosen} FROM {_quoted(table)} {where}", list(values))

    def look_up(self, table: str, column: str, ids: Iterable[Any]) -> dict[Any, str]:
        """Only the texts that are asked for, since the same table may hold the whole environment."""
        wanted = [one for one in set(ids) if type(one) is int]
        found: dict[Any, str] = {}
        for start in range(0, len(wanted), _BATCH):
            some = wanted[start : start + _BATCH]
            rows = self.rows(table, "id", column, where=f"WHERE id IN ({', '.join('?' * len(some))})", values=some)
            found |= {key: str(text) for key, text in rows if text}
        return found

    def _query(self, sql: str, values: Iterable[Any] = ()) -> Iterator[tuple[Any, ...]]:
        self._deadline = time.monotonic() + QUERY_SECONDS.value
        rows: list[tuple[Any, ...]] = []
        cursor = self._connection.execute(sql, list(values))
        while batch := cursor.fetchmany(_BATCH):
            rows += batch
            EVENTS.check(len(rows))
        return iter(rows)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def open_database(source: Source) -> Iterator[Database]:
    try:
        with (
            source.as_file() as file,
            closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as connection,
        ):
            yield Database(connection)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if str(error) == "interrupted":
            QUERY_SECONDS.check(QUERY_SECONDS.value + 1)
        raise TraceError("the database is damaged or cut short; copy or export it again") from None
