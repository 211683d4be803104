"""Names a model after its file, where nothing else names it."""

from __future__ import annotations

import re
from pathlib import Path

_SUFFIXES = re.compile(
    r"(?i)(?:\.(?:gz|sqlite|db|pb|xplane|json|jsonl|csv|tsv|txt|md|log|profile|trace|pt|engine|onnx|layerbook))+$"
)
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


def is_default_name(path: Path) -> bool:
    in_xprof_folder = path.parts[-4:-2] == ("plugins", "profile")  # there the file is named after the host
    return in_xprof_folder or bool(_DEFAULT.fullmatch(bare_name(path.name)))


def model_name(path: Path, root: Path) -> str:
    name = bare_name(path.name)
    if is_default_name(path):
        named = [folder for folder in path.relative_to(root).parts[:-1] if not _DEFAULT_FOLDER.fullmatch(folder)]
        return named[-1] if named else name
    return _RANK_OR_REPORT.sub("", name) or name
