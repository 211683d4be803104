"""How time and memory grow with tokens and with ranks, on simulated traces."""

import gzip
import shutil
import sys
from functools import partial
from pathlib import Path

from measuring import apart, in_turns, measure, row

sys.path.insert(0, str(Path(__file__).parents[1]))

from cluster_simulation import Cluster, data_parallel
from simulation import generating


def write_generation(file, tokens):
    file.write_text(generating(tokens, blocks=48).trace())


def write_job(folder, size):
    """Ten steps of twenty buckets, with one slow loader."""
    folder.mkdir(parents=True, exist_ok=True)
    step = data_parallel(load=lambda rank, n: 6000 if rank == size // 3 else 200 + (rank * 7 + n * 13) % 50, buckets=20)
    cluster = Cluster(size, 10, step)
    for rank in range(size):
        (folder / f"rank{rank}.json.gz").write_bytes(gzip.compress(cluster.trace(rank).encode(), 1))


def without_cache(command, work):
    for folder in ("cache", "out"):
        shutil.rmtree(work / folder, ignore_errors=True)
    return measure(command, work)


def measure_tokens(ours, work):
    files = {tokens: work / f"generate_{tokens}.json" for tokens in (50, 500)}
    for tokens, file in files.items():
        apart(write_generation, file, tokens)
    few, many = in_turns([partial(measure, [ours / "layerbook", "show", file], work) for file in files.values()], 3)
    print(f"show on 50 tokens: {few}; on 500: {many}")
    row("time of ten times the tokens", many.over(few), 11)
    without_cache([ours / "layerbook", "generate", files[500], "-o", "out"], work)
    row("MB of its page's data", max(file.stat().st_size for file in work.glob("out/runs/**/data.js")) / 1e6, 2)


def measure_ranks(ours, previous, work):
    jobs = [work / f"job_{size}" for size in (100, 1000)]
    for job, size in zip(jobs, (100, 1000), strict=True):
        apart(write_job, job, size)
    for name, *options in (["show"], ["build", "-o", "out"]):
        few, many = (without_cache([ours / "layerbook", name, job, *options], work) for job in jobs)
        print(f"{name} on 100 ranks: {few}; on 1,000: {many}")
        row("time of ten times the ranks", many.seconds / few.seconds, 11)
    shows = [partial(without_cache, [one / "layerbook", "show", jobs[-1]], work) for one in (ours, previous)]
    cost, before = in_turns(shows, 9)
    print(f"show on 1,000 ranks: {cost}; the previous release: {before}")
    row("time over the previous release's", cost.over(before), 1)
    row("its memory in MB", cost.mb, 300)
