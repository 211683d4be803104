"""The one way from a file to a run, for the site, the command line and `layerbook.load`."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from layerbook.collection.completeness import missing_layer_notes
from layerbook.collection.discovery import Listing, list_traces, printable_path
from layerbook.collection.inference import infer_facts, inputs_per_pass
from layerbook.collection.meta import Declarations
from layerbook.collection.names import model_name
from layerbook.collection.neighbours import Neighbours, find_neighbours
from layerbook.collection.successors import stand_in_for
from layerbook.model.checks import first_fault
from layerbook.model.errors import (
    CompanionError,
    NeedsExportError,
    NotATraceError,
    Problem,
    SiteError,
    TraceError,
    Warn,
)
from layerbook.model.facts import Fact, Facts, facts_from
from layerbook.model.notes import Code, Note
from layerbook.model.reading import Reading
from layerbook.model.run import Run
from layerbook.model.trace import Trace
from layerbook.model.units import human, significant
from layerbook.readers import registry
from layerbook.readers.source import Source
from layerbook.reduce import reduce_trace
from layerbook.reduce.per_step import per_step


@dataclass(frozen=True)
class Entry:
    """A file, or one of the runs in it, with all that its folder says about it."""

    file: Path
    path: str
    model: str
    declared: Facts
    neighbours: Neighbours
    part: int = 0  # which of the file's runs is meant
    part_count: int = 1  # as far as is known before the file is read
    lacks: str | None = None  # what the model's other runs show to be missing from it

    def read(self) -> Reading:
        """All that the file itself holds. Declared facts apply afterwards."""
        with blamed_on(self.path):
            if self.neighbours.is_repeat:
                raise CompanionError("it repeats the trace beside it")
            if self.neighbours.is_capture:
                raise CompanionError("it is the capture of graphs that a trace beside it replays")
            if self.neighbours.is_front_end:
                raise NotATraceError("it is of vLLM's front end, which runs no model; a worker's trace has the steps")
            try:
                return registry.read(Source(self.file, self.neighbours.companions, self.neighbours.captures))
            except NeedsExportError as error:  # no problem once its owner has done so
                raise (NotATraceError(error.cause) if self.neighbours.is_exported else error) from None

    def parts(self, count: int) -> list[Entry]:
        """For a file of `count` runs. The first keeps the file's own path, and so its address."""
        paths = [self.path, *(f"{self.path}#{number}" for number in range(2, count + 1))]
        return [replace(self, path=path, part=part, part_count=count) for part, path in enumerate(paths)]


def split_part(path: str) -> tuple[str, int]:
    """The file and the `part` that a run's path means, as `Entry.parts` writes it."""
    file, mark, number = path.rpartition("#")
    return (file, int(number) - 1) if mark and number.isdecimal() and len(number) < 10 else (path, 0)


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
    """Adds to the listing's remarks what its declarations leave without effect."""
    declarations = Declarations(listing.root, listing.folder)
    stand_in = cache(partial(stand_in_for, root=listing.root))
    neighbours = find_neighbours(listing.files + listing.siblings)
    entries, problems = [], []
    for file in listing.files:
        model = printable_path(Path(model_name(file, listing.root)))
        try:
            declared = declarations.facts(file)
            if "baseline" in declared:  # published like any other path, and so without the folders above
                named = Path(os.path.normpath(listing.root / str(declared["baseline"].value)))
                baseline = Path(os.path.relpath(stand_in(named) or named, listing.folder))
                declared["baseline"] = Fact(printable_path(baseline), "declared")
            # Whoever names a single file wants that one, even if another repeats it.
            beside = replace(neighbours[file], is_repeat=False) if listing.single else neighbours[file]
            entries.append(Entry(file, listing.name(file), model, declared, beside))
        except TraceError as error:
            problems.append(Problem(listing.name(file), error.cause))
        except OSError as error:
            problems.append(Problem(listing.name(file), f"its .meta.yml cannot be opened: {error.strerror}"))
    listing.remarks += declarations.remarks(None if listing.single else listing.folder)
    return entries, problems


def given_facts(part: Trace | Run, entry: Entry) -> Facts:
    """All but those inferred from the layers. Later ones win."""
    batch_size = entry.neighbours.batch_size if part.traits.batch_size_in_folder else None
    own = dict(part.facts)
    if "baseline" in own:  # written from the trace's own folder
        beside = posixpath.join(posixpath.dirname(entry.path), str(own["baseline"].value))
        own["baseline"] = Fact(posixpath.normpath(beside), own["baseline"].source)
    return facts_from("inferred", model=entry.model, batch_size=batch_size) | own | entry.declared


def run_of(part: Trace | Run, entry: Entry) -> Run:
    """The run that an entry means, with its facts. What was read stays as it is."""
    with blamed_on(entry.path):
        facts = given_facts(part, entry)
        steps, warm_up = (int(facts[name].value) if name in facts else None for name in ("steps", "warmup_steps"))
        runs = reduce_trace(part, steps, warm_up) if isinstance(part, Trace) else [replace(part)]
        if steps and runs[0].basis == "capture":
            runs = [per_step(runs[0], steps)]
        main = runs[0]
        main.other_kinds = runs[1:]
        # The kinds are of one configuration, so what the main one gives away holds for all.
        facts = infer_facts(main) | main.facts | facts
        batches_per_step, accumulation = _accumulation(main, facts)
        for run in runs:
            run.path, run.facts, run.batches_per_step = entry.path, facts, batches_per_step
            run.predecessor = part.predecessor
            if not run.has("type"):
                run.origins = run.origins | {"family": "inferred"}
            run.notes = run.notes + accumulation + _latency_doubts(run) + missing_layer_notes(run, entry.lacks)
            if fault := first_fault(run):
                raise TraceError(f"{fault}; record it again")
        return main


def _accumulation(run: Run, facts: Facts) -> tuple[float, list[Note]]:
    """How many times its batch size a step takes in, and a note. People state the size of one micro-batch, too."""
    if run.micro_batches == 1:
        return 1, []
    size = inputs_per_pass(run)
    text = f"A step accumulates the gradients of {significant(run.micro_batches)} micro-batches"
    if not size:
        return 1, [Note(Code.MICRO_BATCHES, f"{text}. A declared batch_size must be that of them all together.")]
    is_of_one = facts["batch_size"].value == size if "batch_size" in facts else False
    note = Note(Code.MICRO_BATCHES, f"{text} of {size:,} inputs each. Throughput counts them all.")
    return run.micro_batches if is_of_one else 1, [note]


def _latency_doubts(run: Run) -> list[Note]:
    """Overlap can make a step shorter than its layers, but hardly by as much as a slip of the unit does."""
    declared, measured = run.fact("latency_us"), run.step_us or float(np.nansum(run.numbers("duration_us")))
    if not declared or run.basis != "step" or 20 * float(declared) > measured:
        return []
    stated, found = human(declared, "us"), human(measured, "us")
    text = f"Its declared latency_us is {stated}, but the trace takes {found}. Is it in microseconds?"
    return [] if Note(Code.LATENCY_UNIT, text) in run.notes else [Note(Code.LATENCY_UNIT, text)]


def load_file(file: Path, kind: str | None = None) -> Run:
    """Load a single file. Of one that holds several processes, the first."""
    with entry_of_file(file) as entry:
        return of_kind(run_of(entry.read()[0], entry), kind)


def of_kind(run: Run, kind: str | None) -> Run:
    """With no kind named, the one that holds most of the time."""
    by_kind = {one.kind: one for one in (run, *run.other_kinds)}
    kind = next((name for name in by_kind if run.key_of(name) == kind and kind not in by_kind), kind)
    if kind is not None and kind not in by_kind:
        raise TraceError(f"it has no kind of step called `{kind}`; it has {', '.join(by_kind)}")
    return by_kind[kind or run.kind]


@contextmanager
def entry_of_file(file: Path, warn: Warn | None = None) -> Iterator[Entry]:
    """Meanwhile errors name the file as the caller did."""
    given = printable_path(file)
    if not file.is_file():
        raise TraceError("this is a folder; name one trace in it" if file.is_dir() else "no such file", path=given)
    listing = list_traces(file)
    entries, problems = list_entries(listing)
    if problems:
        raise TraceError(problems[0].cause, path=given)
    if warn and listing.remarks:
        warn(remark.within(file.parent) for remark in listing.remarks)
    try:
        yield entries[0]
    except TraceError as error:
        raise type(error)(error.cause, error.line, given) from error.__cause__
