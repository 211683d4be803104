"""Names a model after its file, where nothing else names it."""

from __future__ import annotations

import re
from pathlib import Path

_SUFFIXES = re.compile(r"(?i)(?:\.(?:gz|json|jsonl|csv|tsv|txt|md|log|profile|trace|pt|engine|onnx|layerbook))+$")
# What profilers and their tutorials call a file when the user does not. Some of these hold the host's name.
_DEFAULT = re.compile(
    r"(?i)(?:(?:chrome_|perfetto_)?trace|profile|profiler|timeline|output|results?|report|layers?|layer_info|"
    r"gpu_kernel\w*_info|benchmark_\w*report|onnxruntime_profile_.*|rank[-_]?\d+|.+_\d+\.\d{10,})[-_]?\d*"
)
_DEFAULT_FOLDER = re.compile(r"(?i)plugins|profile|\d+|\d{4}_\d\d_\d\d[_\d]*")
_RANK_OR_REPORT = re.compile(r"(?i)[-_.](?:rank[-_]?\d+|cuda_gpu_\w+|gpukernsum|gputrace)$")


def bare_name(file_name: str) -> str:
    """A file's name without its known suffixes."""
    return _SUFFIXES.sub("", file_name) or file_name


def model_name(path: Path, root: Path) -> str:
    name = bare_name(path.name)
    folders = path.relative_to(root).parts[:-1]
    in_xprof_folder = folders[-3:-1] == ("plugins", "profile")  # there the file is named after the host
    if in_xprof_folder or _DEFAULT.fullmatch(name):
        named = [folder for folder in folders if not _DEFAULT_FOLDER.fullmatch(folder)]
        return named[-1] if named else name
    return _RANK_OR_REPORT.sub("", name) or name
