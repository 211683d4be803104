"""The facts that `.meta.yml` files declare."""

from __future__ import annotations

import difflib
import os
import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from layerbook.collection.links import leads_into
from layerbook.collection.names import bare_name
from layerbook.collection.successors import successor_of
from layerbook.model.errors import TraceError
from layerbook.model.facts import FACTS, Fact, Facts, Value
from layerbook.model.limits import NESTING, YAML_ALIASES
from layerbook.model.text import composed
from layerbook.readers.source import Source

SUFFIX = ".meta.yml"
_PATTERN_KEY = "path_pattern"
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_MOST_BYTES = 100_000
_SYNONYMS = {"gpu": "device", "cpu": "device", "hardware": "device", "name": "model", "dtype": "precision"}


@dataclass
class _Declaration:
    values: dict[str, Value] = field(default_factory=dict)
    pattern: re.Pattern[str] | None = None


def described_by(file: Path) -> Path:
    """The trace that a `.meta.yml` is named after."""
    return file.with_name(file.name.removesuffix(SUFFIX))


class Declarations:
    """Looks up declared facts for the traces below one root, reading each `.meta.yml` once."""

    def __init__(self, root: Path, shown_from: Path) -> None:
        self.root = root
        self._shown_from = shown_from  # messages are published, so their paths start there
        self._files: dict[Path, _Declaration] = {}
        self._inherited: dict[Path, dict[Path | None, Path]] = {}  # by folder and export: its trace's file

    def facts(self, trace: Path) -> Facts:
        """The nearest declaration wins, and within one file a key wins over the pattern."""
        folders = [self.root / folder for folder in trace.relative_to(self.root).parents]
        values: dict[str, Value] = {}
        for file in [self._own_file(trace), *(folder / SUFFIX for folder in folders)]:
            try:
                if file not in self._files:
                    self._files[file] = self._read(file)
                values = self._values(self._files[file], trace.relative_to(file.parent)) | values
            except TraceError as error:
                where = Path(os.path.relpath(file, self._shown_from)).as_posix() + (
                    f", line {error.line}" if error.line else ""
                )
                raise TraceError(f"{where}: {error.cause}") from None
        return {name: Fact(value, "declared") for name, value in values.items()}

    def _own_file(self, trace: Path) -> Path:
        own = trace.with_name(trace.name + SUFFIX)
        if trace.parent not in self._inherited:
            files = sorted(trace.parent.glob(f"?*{SUFFIX}"), reverse=True)
            self._inherited[trace.parent] = {successor_of(described_by(file)): file for file in files}
        return own if own.is_file() else self._inherited[trace.parent].get(trace, own)

    def _read(self, file: Path) -> _Declaration:
        if not file.is_file():
            if file.with_suffix(".yaml").is_file():
                raise TraceError(f"found {file.with_suffix('.yaml').name}; rename it to end in {SUFFIX}")
            return _Declaration()
        if not leads_into(file, self.root):
            raise TraceError("it is a link that leads out of the traces folder")
        if file.stat().st_size > _MOST_BYTES:
            raise TraceError(f"it is larger than {_MOST_BYTES:,} bytes")
        declaration = _parse(composed(Source(file).text.whole))
        if "baseline" in declaration.values:  # written from the file's folder, kept from the root
            folder = file.parent.relative_to(self.root).as_posix()
            written = str(declaration.values["baseline"]).replace("\\", "/")  # the same on every system
            declaration.values["baseline"] = posixpath.normpath(f"{folder}/{written}")
        return declaration

    @staticmethod
    def _values(declaration: _Declaration, path: Path) -> dict[str, Value]:
        pattern, path = declaration.pattern, Path(composed(path.as_posix()))
        match = pattern and (
            pattern.match(path.with_name(bare_name(path.name)).as_posix()) or pattern.match(path.as_posix())
        )
        found = {name: _value(name, text) for name, text in match.groupdict().items()} if match else {}
        return found | declaration.values


def _parse(text: str) -> _Declaration:
    root = _compose(text)
    declaration = _Declaration()
    if root is None:
        return declaration
    if not isinstance(root, yaml.MappingNode):
        raise TraceError("it must hold lines of `key: value`, such as `batch_size: 8`", root.start_mark.line + 1)
    seen = set()
    for key, value in root.value:
        try:
            # Values stay text until their fact parses them: YAML would read the commit 0123456 as a number.
            if not isinstance(key, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
                raise TraceError("each key takes one plain value; put quotes around one that starts with { or [")
            if key.value in seen:
                raise TraceError(f"`{key.value}` is given twice")
            seen.add(key.value)
            if key.value == _PATTERN_KEY:
                declaration.pattern = _compile(value.value)
            elif _known(key.value) and not value.tag.endswith(":null") and value.value.strip():
                declaration.values[key.value] = _value(key.value, value.value)
        except TraceError as error:
            raise TraceError(error.cause, key.start_mark.line + 1) from None
    return declaration


def _compose(text: str) -> yaml.Node | None:
    try:
        depth = aliases = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            NESTING.check(depth)
            YAML_ALIASES.check(aliases)
        root: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise TraceError(f"invalid YAML: {error.problem}; put quotes around values that hold : or {{", line) from None
    except yaml.YAMLError:
        raise TraceError("invalid YAML: it holds a control character") from None
    return root


def _known(key: str) -> bool:
    if key in FACTS:
        return True
    keys = [*FACTS, _PATTERN_KEY]
    close = _SYNONYMS.get(key.lower()) or next(iter(difflib.get_close_matches(key.lower(), keys, 1)), None)
    advice = f"did you mean `{close}`?" if close else f"the keys are {', '.join(keys)}"
    raise TraceError(f"unknown key `{key}`; {advice}")


def _value(name: str, text: str) -> Value:
    try:
        return FACTS[name].parse(text.encode(errors="replace").decode())
    except ValueError as wanted:
        raise TraceError(f"`{name}` must be {wanted}, not `{text[:60]}`") from None


def _compile(pattern: str) -> re.Pattern[str]:
    """`{fact}` and `*` each match within one part of the path. The pattern may stop at a folder."""
    parts = _PLACEHOLDER.split(pattern.replace("\\", "/").strip("/"))
    names = parts[1::2]
    if not names or len(set(names)) < len(names):
        raise TraceError(
            f"`{_PATTERN_KEY}` must name at least one fact, and each only once, as in `{{device}}/{{model}}`"
        )
    if any(part.count("*") + part.count("{") > 5 for part in pattern.split("/")):
        raise TraceError(f"`{_PATTERN_KEY}` may hold five facts and stars between two slashes")
    regex = ""
    for place, part in enumerate(parts):
        if place % 2 == 0:
            regex += re.escape(part).replace(r"\*", "[^/]*")
        elif _known(part):
            whole = part in ("batch_size", "rank", "steps", "warmup_steps")
            regex += f"(?P<{part}>{'[0-9]+' if whole else '[^/]+'})"
    return re.compile(regex + "(?:/|$)")
