"""The layouts are those of NCCL's `nvtx_payload_schemas.h`, and of Nsight Systems' export."""

import json
import struct
from itertools import count

import pytest

from helpers import write
from layerbook.model.records import Group, Message
from layerbook.readers import registry
from layerbook.readers.source import Source
from native_files import database

ID, SIZE, PEER, RANKS, RANK = "NCCL communicator ID", "Message size [bytes]", "Peer rank", "No. of ranks", "Rank"
WORLD = 0xF00D_0000_0000_0001  # beyond a signed integer
LAUNCH = "launch"


def export(*programs, form="jsonText"):
    """A program is what one process does: a launch, or a range with its payload and what happens within it."""
    nvtx, calls, kernels, schemas, clock = [], [], [], {}, count(1000, 1000)

    def written(payload):
        if not payload or not form:
            return None
        if form == "jsonText":
            return json.dumps(payload)
        schema = schemas.setdefault(tuple(payload), len(schemas))
        return struct.pack(f"<{4 + len(payload)}Q", 1, schema, 8 * len(payload), 32, *payload.values())

    def run(pid, actions):
        for action in actions:
            start = next(clock)
            if action == LAUNCH:
                calls.append((start, start + 500, (pid << 24) + 1, start, 2))
                kernels.append((start + 600, start + 900, pid << 24, start, pid, 7, 1))
            else:
                name, payload, *within = action
                run(pid, within)
                nvtx.append((start, next(clock), 59, name, (pid << 24) + 1, written(payload)))

    for pid, program in enumerate(programs, 1):
        run(pid, program)
    entries = [
        (1, schema, 18 if name == ID else 22 if name == SIZE else 5, name, 8 * place or None)
        for names, schema in schemas.items()
        for place, name in enumerate(names)
    ]
    return database(
        {
            "StringIds(id, value)": [(1, "ncclDevKernel_Generic"), (2, "cuLaunchKernelEx")],
            f"NVTX_EVENTS(start, end, eventType, text, globalTid, {form or 'jsonText'})": nvtx,
            "NVTX_PAYLOAD_SCHEMA_ENTRIES(domainId, schemaId, type, name, offset)": entries * 2,
            "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId)": calls,
            "CUPTI_ACTIVITY_KIND_KERNEL(start, end, globalPid, correlationId, deviceId, streamId, demangledName)": (
                kernels
            ),
        }
    )


def init(rank, size):
    return ("ncclCommInitRank", {ID: WORLD, RANKS: size, RANK: rank})


def call(name, size, *within, **more):
    return (f"nccl{name}", {ID: more.get("communicator", WORLD), SIZE: size, PEER: more.get("peer", 0)}, *within)


def grouped(*calls, launches=1):
    return [("ncclGroupStart", {}), *calls, ("ncclGroupEnd", {}, *[LAUNCH] * launches)]


def sizes(trace):
    return [message[:3] for message in trace.collectives.message.tolist()]


@pytest.mark.parametrize("form", ["jsonText", "binaryData"])
def test_a_payload_gives_the_size_of_one_ranks_part(read, form):
    names = ("AllReduce", "AllGather", "ReduceScatter", "AlltoAll", "Broadcast")
    trace = read(export([init(0, 4), *(call(name, 100, LAUNCH) for name in names)], form=form))
    assert sizes(trace) == [
        ("all-reduce", 100, 100),
        ("all-gather", 100, 400),
        ("reduce-scatter", 400, 100),
        ("all-to-all", 400, 400),
        ("broadcast", 100, 100),
    ]
    assert {message[3:5] for message in trace.collectives.message.values} == {("f00d000000000001", 4)}


def test_the_whole_buffer_is_unknown_where_the_recording_began_after_the_communicator(read):
    trace = read(export([call("ReduceScatter", 100, LAUNCH), call("AlltoAll", 100, LAUNCH)]))
    assert sizes(trace) == [("reduce-scatter", None, 100), ("all-to-all", None, None)]


def test_a_group_is_launched_by_its_outermost_end(read):
    inner = grouped(call("AllReduce", 30), launches=0)
    assert sizes(read(export(grouped(call("AllReduce", 100), *inner)))) == [("all-reduce", 130, 130)]


def test_a_call_that_launches_nothing_lends_its_size_to_no_other(read):
    assert sizes(read(export([call("AllReduce", 7), call("AllReduce", 100, LAUNCH), LAUNCH]))) == [
        ("all-reduce", 100, 100),
        ("other", None, None),
    ]


@pytest.mark.parametrize(
    "program",
    [
        grouped(call("AllReduce", 100), call("AllReduce", 5, communicator=9)),
        grouped(call("AllReduce", 100), call("AllGather", 5)),
        grouped(call("AllReduce", 100), call("AllReduce", 5), launches=2),
    ],
    ids=["two communicators", "two sorts", "two kernels"],
)
def test_a_size_that_cannot_be_shared_out_is_unknown(read, program):
    assert set(sizes(read(export(program)))) == {("other", None, None)}


def test_sends_and_receives_to_all_are_an_all_to_all(read):
    exchange = grouped(*(call(name, 50, peer=peer) for peer in (0, 1) for name in ("Send", "Recv")))
    assert sizes(read(export([init(0, 2), *exchange]))) == [("all-to-all", 100, 100)]
    assert sizes(read(export([("nccl:all_to_all", {}, *exchange)]))) == [("all-to-all", 100, 100)]
    assert sizes(read(export([init(0, 4), *exchange]))) == [("send-recv", 100, 100)]


def test_a_peer_is_a_rank_of_the_file_and_not_of_its_communicator(tmp_path):
    programs = [LAUNCH], [init(1, 2), call("Send", 64, LAUNCH, peer=0)], [init(0, 2), call("Recv", 64, LAUNCH, peer=1)]
    _, sender, receiver = registry.read(Source(write(tmp_path, {"job": export(*programs)}) / "job"))
    assert sender.collectives.message.tolist() == [Message("send", 64, None, "f00d000000000001", 2, peer=2)]
    assert receiver.collectives.message.tolist() == [Message("recv", None, 64, "f00d000000000001", 2, peer=1)]
    assert sender.groups == [Group("f00d000000000001", (2, 1))]


def test_an_export_without_payloads_says_how_to_get_them(read):
    trace = read(export([call("AllReduce", 100, LAUNCH)], form=None))
    assert any("--include-json=true" in note.text for note in trace.notes)
