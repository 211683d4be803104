"""Replaces what an earlier run wrote into a folder, and nothing else.

A manifest in the folder holds the digest of each file that Layerbook wrote there. The new files are first
written to a draft folder, and only renamed into place once they are all there.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import filelock
import msgspec

from layerbook.collection.cache import digest
from layerbook.collection.discovery import MANIFEST, Manifest, read_manifest
from layerbook.model.errors import SiteError
from layerbook.model.units import listed
from layerbook.publish.files import containment_in, digest_of, holds, names_within, short_digest

# A file has two digests while it is being replaced, so that even a killed build leaves a folder that is known.


@dataclass
class Draft:
    folder: Path  # for the new files
    _target: Path
    _earlier: Manifest
    kept: dict[str, str] = field(default_factory=dict)  # digests, by name

    def keeps(self, name: str, content: bytes) -> bool:
        """Whether an earlier build left just this file in place, which then stays and needs no draft."""
        is_kept = name in self._earlier and holds(self._target, name, content)
        if is_kept:
            self.kept[name] = digest_of(content)
        return is_kept


@contextlib.contextmanager
def replacing(target: Path, *, shared: bool) -> Iterator[Draft]:
    """An empty draft, whose files go to `target` unless the block raises.

    A `shared` target may hold the user's files from the start. Any other must be empty, or an earlier build.
    """
    folder = target.resolve()
    try:
        with _locked(folder, target):
            draft = _draft_folder(folder)
            if folder.exists() and not folder.is_dir():
                raise SiteError(f"{target}: this is a file; name a folder")
            shutil.rmtree(draft, ignore_errors=True)  # what a killed build left
            earlier = _read_manifest(folder, target)
            if not shared and folder.is_dir() and "index.html" not in earlier and any(folder.iterdir()):
                raise SiteError(f"{target}: this folder is no earlier `layerbook build`; name a new or empty one")
            try:
                (draft / "new").mkdir(parents=True)
                yield (written := Draft(draft / "new", folder, earlier))
                _commit(draft, folder, target, earlier, written.kept)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise SiteError(f"{target}: it cannot be written: {error.strerror or error}") from None


@contextlib.contextmanager
def _locked(folder: Path, target: Path) -> Iterator[None]:
    lock = filelock.FileLock(
        Path(tempfile.gettempdir(), f"layerbook-{digest(os.fsencode(folder))[:16]}.lock"), mode=0o666
    )
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise SiteError(f"{target}: another build is writing to this folder; wait for it to end") from None
    try:
        yield
    finally:
        lock.release()


def _draft_folder(folder: Path) -> Path:
    """On the folder's file system, where renaming needs no space: beside it, or else inside it."""
    inside = folder.is_dir() and (os.path.ismount(folder) or not os.access(folder.parent, os.W_OK))
    return (folder if inside else folder.parent) / f".{folder.name}.layerbook-draft"


def _read_manifest(folder: Path, target: Path) -> Manifest:
    try:
        manifest = read_manifest(folder)
    except FileNotFoundError:
        return {}
    except ValueError:
        raise SiteError(f"{target / MANIFEST}: it is damaged; name a new folder, or delete this one") from None
    stays_inside = containment_in(folder)
    return {name: digests for name, digests in manifest.items() if stays_inside(name)}


def _commit(draft: Path, folder: Path, target: Path, earlier: Manifest, kept: dict[str, str]) -> None:
    source = draft / "new"
    new = {name: kept.get(name) or short_digest(source, name) for name in sorted({*names_within(source), *kept})}
    manifest = msgspec.json.encode({name: [value] for name, value in new.items()})
    if not folder.exists():  # with nothing to replace, the draft moves in as a whole
        (source / MANIFEST).write_bytes(manifest)
        source.replace(folder)
        return
    found = {name: kept.get(name) or short_digest(folder, name) for name in new.keys() | earlier.keys()}
    changed = [name for name in new if found[name] != new[name]]
    if blocked := [name for name in changed if found[name] not in earlier.get(name, ()) and _is_taken(folder, name)]:
        raise SiteError(
            f"{target}: the reports would replace {listed(blocked, 4)}, which Layerbook did not write or "
            "someone has edited since; move that away, or name another folder"
        )
    stale = [name for name in earlier if name not in new and found[name] in earlier[name]]
    # Everything that needs room on the disk comes before the first change to a page.
    during = {name: [value for value in (found[name], new.get(name)) if value] for name in [*new, *stale]}
    (draft / "during").write_bytes(msgspec.json.encode(during))
    (draft / "after").write_bytes(manifest)
    with _uninterrupted():
        (draft / "during").replace(folder / MANIFEST)
        for parent in {name.rpartition("/")[0] for name in changed}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for name in sorted(changed, key=lambda name: name in earlier):  # new pages before those that link to them
            (source / name).replace(folder / name)
        for name in stale:
            _remove(folder, name)
        (draft / "after").replace(folder / MANIFEST)


def _is_taken(folder: Path, name: str) -> bool:
    """Whether writing this file would replace something, or pass through a link or a file."""
    above = (folder / parent for parent in PurePosixPath(name).parents[:-1])
    return os.path.lexists(folder / name) or any(path.is_symlink() or path.is_file() for path in above)


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink()
    with contextlib.suppress(OSError):  # up to the first folder that holds something else
        for parent in PurePosixPath(name).parents[:-1]:
            (folder / parent).rmdir()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and a polite kill take effect afterwards."""
    held: list[int] = []
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: held.append(number)) for number in signals}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for pending in held[:1]:
            signal.raise_signal(pending)
