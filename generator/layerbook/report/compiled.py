"""Keeps compiled templates from one build of a process to the next, as under `serve`.

They stay in memory, since the cache on disk holds nothing that runs. One whose text has changed is compiled anew.
"""

from __future__ import annotations

from jinja2.bccache import Bucket, BytecodeCache


class CompiledTemplates(BytecodeCache):
    """For environments that all have the same settings."""

    def __init__(self) -> None:
        self._kept: dict[str, bytes] = {}  # by a template's name and file

    def load_bytecode(self, bucket: Bucket) -> None:
        if kept := self._kept.get(bucket.key):
            bucket.bytecode_from_string(kept)

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._kept[bucket.key] = bucket.bytecode_to_string()
