"""The quick ways through a large trace give what the plain ways do."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT, write
from layerbook.model.arrays import NONE
from layerbook.model.codes import Coded
from layerbook.readers import source
from layerbook.readers.events.core import columns
from layerbook.readers.events.core.decode import decode_events
from layerbook.readers.ranges import nesting
from layerbook.readers.ranges.table import Ranges
from simulation import generating
from tracing import kineto, span

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="helpers are forked only on Linux")

# In a process of its own: only one without threads starts helpers.
COMMAND = """
import os, sys, time
from layerbook.readers import source

source.CHUNK_BYTES = 4000
from layerbook.cli import main, showing
from layerbook.model import threads
from layerbook.readers.events.core import parcels, sharing

threads._ROWS_WORTH_A_THREAD = 0
showing._CALLS_WORTH_A_FORK, sharing._LEAD, sharing._SLOT_BYTES = 0, int(os.environ["LEAD"]), int(os.environ["SLOT"])
delivered, deliver, make_parcels = [], sharing.Helpers.deliveries, parcels._parcels

def counted(self):
    for piece, delivery in enumerate(deliver(self)):
        time.sleep(0.003 * (piece < 30))  # so that helpers get ahead
        delivered.append(delivery.is_text)
        yield delivery

def dying(*arguments):
    for number, parcel in enumerate(make_parcels(*arguments)):
        if number == int(os.environ["LAST_PARCEL"]):
            os.kill(os.getpid(), 9)
        yield parcel

sharing.Helpers.deliveries, parcels._parcels = counted, dying
main(sys.argv[1:], standalone_mode=False)
print(delivered.count(False), delivered.count(True))
"""
WHOLE = generating(24).trace()
MIDDLE = WHOLE.index('"aten::cat"', len(WHOLE) // 2)
CONTENTS = {
    "whole": WHOLE,
    "damaged": WHOLE[:MIDDLE] + '"a\\q"' + WHOLE[MIDDLE + len('"aten::cat"') :],
    "cut short": WHOLE[:MIDDLE],
    "a list after the events": WHOLE.rstrip()[:-1] + ', "more": [{"id": 0}, {"id": 1}]}',
}


def run(folder, command, jobs, last_parcel=-1, lead=8, slot=1 << 16):
    """What the command printed, how many pieces helpers decoded, and how many they handed over as text."""
    settings = {"LAYERBOOK_JOBS": jobs, "LAST_PARCEL": last_parcel, "LEAD": lead, "SLOT": slot}
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    command = [sys.executable, "-c", COMMAND, *command.split()]
    done = subprocess.run(command, cwd=folder, env=environment | {"OPENBLAS_NUM_THREADS": "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr
    *printed, counts = done.stdout.splitlines()
    return printed, *map(int, counts.split())


@on_linux
@pytest.mark.parametrize("content", CONTENTS.values(), ids=CONTENTS)
def test_helpers_change_nothing_even_when_they_die(tmp_path, content):
    write(tmp_path, {"net.json": content})

    def export(jobs, **settings):
        _, decoded, handed_over = run(tmp_path, "export net.json -o out.json", jobs, **settings)
        return (tmp_path / "out.json").read_bytes(), decoded, handed_over

    alone, shared, bereft, behind = export(1), export(3), export(2, last_parcel=5), export(2, lead=10_000)
    assert alone[0] == shared[0] == bereft[0] == behind[0]
    assert alone[1:] == (0, 0)
    assert shared[1] > 5 >= sum(bereft[1:])
    assert behind[2] > 5


@on_linux
def test_show_gives_its_helpers_a_head_start_and_prints_the_same(tmp_path):
    write(tmp_path, {"net.json": WHOLE})
    (alone, none, _), (shared, decoded, _) = (run(tmp_path, "show net.json", jobs, lead=10_000) for jobs in (1, 2))
    assert alone == shared
    assert b"Time by family" in alone
    assert none == 0
    assert decoded > 5  # with such a lead, only before their parent has begun


@on_linux
def test_a_piece_too_long_to_hand_over_is_left_to_the_parent(tmp_path):
    write(tmp_path, {"net.json": WHOLE})
    exports = []
    for jobs in (1, 2):
        _, _, handed_over = run(tmp_path, "export net.json -o out.json", jobs, lead=10_000, slot=100)
        exports.append((tmp_path / "out.json").read_bytes())
        assert handed_over == 0
    assert exports[0] == exports[1]


@on_linux
@pytest.mark.parametrize("command", ["show", "show --json"])
def test_threads_change_nothing_in_a_training_step_and_its_plan(tmp_path, command):
    shutil.copy(ROOT / "traces/composed/gpt2_large_h100.json.gz", tmp_path / "net.json.gz")
    alone, shared = (run(tmp_path, f"{command} net.json.gz", jobs)[0] for jobs in (1, 2))
    assert alone == shared
    assert b"half-precision" in b"".join(alone)


def test_a_head_start_needs_no_numpy():
    program = "import sys, layerbook.cli, layerbook.readers.events.kineto; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


SPANS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 30), st.integers(0, 12)), max_size=25)


@given(SPANS, st.sampled_from([1, 500, 5000]))
def test_nesting_all_at_once_is_nesting_one_by_one(spans, unit_ns):
    rows = sorted((track, start * unit_ns, -(start + length) * unit_ns) for track, start, length in spans)
    track, start, end = np.array(rows, np.int64).reshape(-1, 3).T * [[1], [1], [-1]]
    wanted = nesting._parents_one_by_one(track.tolist(), start.tolist(), end.tolist())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nesting, "MANY_SPANS", 1)
        found = nesting._parents(track, start, end)
    assert [column.tolist() for column in found] == [column.tolist() for column in wanted]


@given(SPANS, st.randoms(use_true_random=False))
def test_a_spans_owners_are_those_that_climbing_finds(spans, random):
    track, start, length = np.array(spans, np.int64).reshape(-1, 3).T
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nesting, "MANY_SPANS", 1)
        forest = nesting.nest(Ranges(start * 500, (start + length) * 500, Coded.of("a" * len(spans)), track))
    chosen = np.array([random.random() < 0.5 for _ in spans], bool)

    def chosen_around(place):
        return [] if place == NONE else [place] * int(chosen[place]) + chosen_around(int(forest.parent[place]))

    climbed = [chosen_around(place) or [NONE] for place in range(len(spans))]
    assert forest.innermost_of(chosen).tolist() == [found[0] for found in climbed]
    assert forest.outermost_of(chosen).tolist() == [found[-1] for found in climbed]
    assert forest.has_children.tolist() == [place in forest.parent for place in range(len(spans))]


@pytest.mark.parametrize("with_address", [[], [0], [150], [20, 299]])
def test_an_id_that_few_pieces_have_stays_with_its_event(tmp_path, monkeypatch, with_address):
    monkeypatch.setattr(source, "CHUNK_BYTES", 2000)
    events = [span("a", row, 1, **({"Addr": 1000 + row} if row in with_address else {})) for row in range(300)]
    decoded = decode_events(source.Source(write(tmp_path, {"net.json": kineto(events)}) / "net.json"), ())
    assert decoded.address.tolist() == [1000 + row if row in with_address else NONE for row in range(300)]
    assert decoded.awaited.tolist() == [NONE] * 300


@pytest.mark.parametrize("between", [{"ph": "s", "id": 1, "ts": 0}, {"ph": "P", "ts": 0}], ids=["arrows", "unusual"])
def test_spans_are_the_same_among_any_other_events(tmp_path, monkeypatch, between):
    monkeypatch.setattr(source, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(columns, "_BLOCK_ROWS", 64)
    spans = [span(f"op{row % 3}", row + 0.5, 0.25, correlation=row, stream=row % 2) for row in range(300)]
    file = write(tmp_path, {"net.json": kineto(*([one, between] for one in spans))}) / "net.json"
    events = decode_events(source.Source(file), ("stream",))
    found = [(events.of(row).name, events.correlation[row], events.args(row)) for row in range(len(events.kind))]
    assert found == [(f"op{row % 3}", row, {"stream": row % 2}) for row in range(300)]
    assert events.start.tolist() == list(range(500, 300_000, 1000))
    assert events.end.tolist() == list(range(750, 300_000, 1000))


@pytest.mark.parametrize("beside", [[], [{"ph": "i", "name": "now", "ts": 1}]], ids=["usual", "unusual"])
def test_an_arrow_with_a_damaged_time_is_reported_among_any_events(tmp_path, beside):
    events = [span("a", 0, 1), {"ph": "s", "id": 1, "ts": "soon"}, *beside, span("b", 2, 1), span("c", 4, 1)]
    decoded = decode_events(source.Source(write(tmp_path, {"net.json": kineto(events)}) / "net.json"), ())
    assert [note.text for note in decoded.notes] == ["Skipped 1 event whose JSON is beyond repair."]
