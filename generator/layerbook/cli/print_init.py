"""What `layerbook init` did, and what to do next."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from layerbook.collection.discovery import repository_root
from layerbook.model.text import printable
from layerbook.publish.starter import WORKFLOW, config_file, ignored_by_git


def print_init(folder: Path, written: list[str], kept: list[str]) -> None:
    lines = [f"Wrote {folder / name}" for name in written] + [
        f"Kept  {folder / name}, which was there" for name in kept
    ]
    steps = [
        f"Put a trace into {folder / 'traces'}, and run `mkdocs serve`{f' in {folder}' if folder != Path() else ''}."
    ]
    config = config_file(folder)
    if config.name in kept and not (config.is_file() and b"layerbook" in config.read_bytes()):
        steps.insert(0, f"Add `- layerbook` under `plugins:` in {config}, and `- search` too if it has no such list.")
    root = repository_root(config.resolve())
    if (root / ".git").exists() and root != folder.resolve():
        steps.append(f"GitHub runs {WORKFLOW} only at the repository's root: move it there, and adjust its paths.")
    if ignored := ignored_by_git(folder, written):
        steps.append(f"Git ignores files that the workflow needs. Run: git add --force {shlex.join(ignored)}")
    steps.append("To publish: push to GitHub, and choose GitHub Actions under Settings > Pages > Source.")
    for line in [*lines, "", *(f"{number}. {step}" for number, step in enumerate(steps, 1))]:
        click.echo(printable(line))
