"""A per-user store of results, by content. It holds plain bytes, never pickles, and checks each entry it reads."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path

_CHECKSUM_BYTES = 32
_CODE_AND_DATA = (".py", ".tsv", ".json")
_UNUSED_DAYS = 30
_SETTLED_NS = 2_000_000_000  # the coarsest clock of a common file system


def cache_folder() -> Path:
    return _entries_in(os.environ.get("LAYERBOOK_CACHE_DIR"))


@cache
def _entries_in(folder: str | None) -> Path:
    import platformdirs  # here and below: `show` on one file uses no cache, and should not pay for its imports

    return Path(folder or platformdirs.user_cache_dir("layerbook")) / "entries"


def digest(*parts: str | bytes) -> str:
    summed = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        summed.update(len(data).to_bytes(8))
        summed.update(data)
    return summed.hexdigest()


def file_digest(path: Path) -> str:
    """A file is hashed once while it stays as it is. But a second write within one tick would leave its times alone."""
    status = path.stat()
    if time.time_ns() - status.st_ctime_ns < _SETTLED_NS:
        return _hashed.__wrapped__(path, ())
    return _hashed(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=16_384)
def _hashed(path: Path, state: tuple[int, ...]) -> str:
    summed = hashlib.sha256()  # `hashlib.file_digest` would set up a buffer of 256 kB for each small file
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 16):
            summed.update(block)
    return summed.hexdigest()


@cache
def code_version() -> str:
    """Changes with any edit to Layerbook, released or not, so that no result of other code is served."""
    from importlib.metadata import version

    files = sorted(path for path in Path(__file__).parents[1].rglob("*") if path.suffix in _CODE_AND_DATA)
    sources = (path.read_bytes() for path in files)
    return digest(sys.version, *map(version, ("jinja2", "msgspec", "numpy")), *sources)


def fetch(key: str) -> bytes | None:
    """The entry, unless it is missing or damaged."""
    path = cache_folder() / key
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        path.touch()
    content = stored[_CHECKSUM_BYTES:]
    return content if stored[:_CHECKSUM_BYTES] == _checksum(key, content) else None


def store(key: str, content: bytes) -> None:
    """Write an entry whole or not at all. A cache that cannot be written only costs time."""
    folder = cache_folder()
    with contextlib.suppress(OSError):
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=folder, suffix=".draft")
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(_checksum(key, content) + content)
            Path(draft).replace(folder / key)
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    if (content := fetch(key)) is None:
        content = make()
        store(key, content)
    return content


def prune() -> None:
    """Delete the entries that no build has used for a month."""
    oldest = time.time() - _UNUSED_DAYS * 86_400
    for path in cache_folder().glob("*"):
        with contextlib.suppress(OSError):
            if (len(path.name) == 64 or path.suffix == ".draft") and path.stat().st_mtime < oldest:
                path.unlink()


def _checksum(key: str, content: bytes) -> bytes:
    return bytes.fromhex(digest(key, content))
