"""Lists the files of a traces folder."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from layerbook.collection.meta import SUFFIX
from layerbook.collection.neighbours import CAPTURE_FOLDERS
from layerbook.model.errors import Problem, SiteError

MANIFEST = ".layerbook-files.json"  # marks a folder that Layerbook wrote

_PLAINLY_NO_TRACE = re.compile(
    r"(?i)(?:readme|license|licence|notice|changelog|credits)(?:\..*)?|makefile|thumbs\.db|desktop\.ini|~\$.*|.*~|"
    r".*\.(?:py|pyc|ipynb|sh|bat|ya?ml|toml|cfg|ini|html?|css|js|png|jpe?g|gif|svg|pdf|tmp|swp|bak|part|crdownload|"
    r"onnx|pt|pth|safetensors|tflite|engine|plan|npy|npz|pkl|memory_profile\.json\.gz)|events\.out\.tfevents.*"
)


@dataclass
class Listing:
    root: Path  # where the search for `.meta.yml` files stops
    folder: Path  # what the published paths start from
    files: list[Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    single: bool = False
    siblings: list[Path] = field(default_factory=list)  # of a single file, which may be its companions or captures

    def name(self, path: Path) -> str:
        """A file's path as the site and messages give it."""
        return printable_path(path.relative_to(self.folder))


def printable_path(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def repository_root(file: Path) -> Path:
    """Where the search for `.meta.yml` stops for a single file: the repository's root, or else the last folder up."""
    return next((folder for folder in file.parents if (folder / ".git").exists()), file.parents[-1])


def _is_plain_file(path: Path) -> bool:
    return not _PLAINLY_NO_TRACE.fullmatch(path.name) and not path.is_symlink() and path.is_file()


def _may_hold_traces(folder: Path) -> bool:
    """`layerbook build . -o site` should read neither that site nor a virtual environment."""
    hidden = folder.name.startswith(".") or folder.name in ("__pycache__", "__MACOSX", "node_modules")
    return not hidden and not any(os.path.lexists(folder / mark) for mark in (MANIFEST, "pyvenv.cfg"))


def list_job(folder: Path) -> Listing:
    """A folder that is named by itself takes facts from the folders above it, as a single file does."""
    listing = list_traces(folder)
    listing.root = repository_root(listing.folder / "any")
    return listing


def list_traces(target: Path) -> Listing:
    """The candidates in a folder, in a fixed order; or the one file given."""
    target = target.resolve()
    if target.is_file():
        near = (target.parent, *(target.parent / name for name in CAPTURE_FOLDERS))
        beside = (path for folder in near if not folder.is_symlink() for path in sorted(folder.glob("*")))
        siblings = [path for path in beside if path != target and _is_plain_file(path)]
        return Listing(repository_root(target), target.parent, [target], single=True, siblings=siblings)
    if not target.is_dir():
        raise SiteError(f"{target}: no such file or folder")
    listing = Listing(target, target)

    def report(path: Path, cause: str) -> None:
        listing.problems.append(Problem(listing.name(path), cause))

    for folder, folders, files in os.walk(target, onerror=lambda e: report(Path(e.filename), str(e.strerror))):
        folders[:] = sorted(name for name in folders if _may_hold_traces(Path(folder, name)))
        for path in (Path(folder, name) for name in sorted(files + folders) if not name.startswith(".")):
            if path.name.endswith(SUFFIX) and not path.with_name(path.name.removesuffix(SUFFIX)).is_file():
                report(path, f"it describes no trace; its name must be the trace's whole file name plus {SUFFIX}")
            elif _PLAINLY_NO_TRACE.fullmatch(path.name):
                continue
            elif path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(target):
                report(path, "it is a link that leads out of the traces folder; put a copy here instead")
            elif path.is_file():
                listing.files.append(path)
            elif path.is_symlink() and not path.is_dir():
                report(path, "it is a link to nothing")
    return listing
