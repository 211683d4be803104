"""The one way from a file to a run, for the site, the command line and `layerbook.load`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from layerbook import readers
from layerbook.collection.discovery import Listing, list_traces, printable_path
from layerbook.collection.inference import infer_facts
from layerbook.collection.meta import Declarations
from layerbook.collection.names import model_name
from layerbook.collection.per_step import per_step
from layerbook.model.errors import Problem, SiteError, TraceError
from layerbook.model.facts import Fact, Facts
from layerbook.model.run import Note, Run
from layerbook.model.units import human
from layerbook.readers.companions import find_companions
from layerbook.readers.source import Source

# The declared facts that change how a file is read. All others apply afterwards.
_READING_FACTS = ("steps", "warmup_steps")


@dataclass(frozen=True)
class Entry:
    """A file, with all that its folder says about it."""

    file: Path
    path: str
    model: str
    declared: Facts
    companions: tuple[Path, ...]
    in_folder: bool

    def source(self) -> Source:
        steps, warmup_steps = (int(self.declared[n].value) if n in self.declared else None for n in _READING_FACTS)
        return Source(self.file, self.companions, steps, warmup_steps, self.in_folder)

    def read(self) -> Run:
        """The run as the file itself gives it."""
        with blamed_on(self.path):
            return readers.read(self.source())


@contextmanager
def blamed_on(path: str) -> Iterator[None]:
    """Whatever goes wrong meanwhile becomes a `TraceError` that names this file, and so costs only the file."""
    try:
        yield
    except TraceError as error:
        raise type(error)(error.cause, error.line, error.path or path) from error.__cause__
    except SiteError:
        raise
    except OSError as error:
        raise TraceError(f"it cannot be opened: {error.strerror}", path=path) from None
    except MemoryError:
        raise TraceError("there is not enough memory to read it; try a shorter recording", path=path) from None
    except Exception as error:
        raise TraceError(f"a fault in Layerbook ({type(error).__name__}); please report it", path=path) from error


def list_entries(listing: Listing) -> tuple[list[Entry], list[Problem]]:
    declarations = Declarations(listing.root, listing.folder)
    companions = find_companions(listing.files + listing.siblings)
    entries, problems = [], []
    for file in listing.files:
        model = printable_path(Path(model_name(file, listing.root)))
        try:
            declared, beside = declarations.facts(file), companions.get(file, ())
            if "baseline" in declared:  # published like any other path, and so without the folders above
                baseline = Path(os.path.relpath(listing.root / str(declared["baseline"].value), listing.folder))
                declared["baseline"] = Fact(printable_path(baseline), "declared")
            entries.append(Entry(file, listing.name(file), model, declared, beside, not listing.single))
        except TraceError as error:
            problems.append(Problem(listing.name(file), error.cause))
        except OSError as error:
            problems.append(Problem(listing.name(file), f"its .meta.yml cannot be opened: {error.strerror}"))
    return entries, problems


def load_entry(entry: Entry) -> Run:
    return with_facts(entry.read(), entry)


def with_facts(run: Run, entry: Entry) -> Run:
    if run.basis == "capture" and "steps" in entry.declared:
        run = per_step(run, int(entry.declared["steps"].value))
    run.path = entry.path
    run.facts = {"model": Fact(entry.model, "inferred")} | infer_facts(run) | run.facts | entry.declared
    if not run.has("type"):
        run.origins["family"] = "inferred"
    run.notes += _latency_doubts(run)
    return run


def _latency_doubts(run: Run) -> list[Note]:
    """Overlap can make a step shorter than its layers, but hardly by as much as a slip of the unit does."""
    declared, measured = run.fact("latency_us"), run.step_us or float(np.nansum(run.numbers("duration_us")))
    if not declared or run.basis != "step" or 20 * float(declared) > measured:
        return []
    stated, found = human(declared, "us"), human(measured, "us")
    text = f"Its declared latency_us is {stated}, but the trace takes {found}. Is it in microseconds?"
    return [] if Note(text, "warning") in run.notes else [Note(text, "warning")]


def load_file(file: Path) -> Run:
    """Load a single file. Errors name it as the caller did."""
    given = printable_path(file)
    if not file.is_file():
        raise TraceError("this is a folder; name one trace in it" if file.is_dir() else "no such file", path=given)
    entries, problems = list_entries(list_traces(file))
    if problems:
        raise TraceError(problems[0].cause, path=given)
    try:
        return load_entry(entries[0])
    except TraceError as error:
        raise type(error)(error.cause, error.line, given) from error.__cause__
