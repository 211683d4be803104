"""Layerbook beside its peers, as whole processes in environments of their own. Linux only.

Usage: python tests/benchmarks/speed.py --trace PYTORCH_TRACE.json.gz --zoo ZOO.tar.xz [--work FOLDER]

The zoo holds zoo/batchsize_N/DEVICE/MODEL.csv. Either input may be left out.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from repeat import repeat_steps

ROOT = Path(__file__).parents[2]
PEERS = {
    "torch-tb-profiler": "import sys; from torch_tb_profiler.profiler.data import RunProfileData as R; "
    "R.parse('worker', None, sys.argv[1], sys.argv[2])",
    "HolisticTraceAnalysis": "import sys, os; from hta.trace_analysis import TraceAnalysis as T; "
    "T(trace_files={0: sys.argv[1]}, trace_dir=os.path.dirname(sys.argv[1])).get_gpu_kernel_breakdown(visualize=False)",
}
PEER_PACKAGES = ["torch-tb-profiler==0.4.3", "HolisticTraceAnalysis==0.5.0", "pandas<3"]


class Cost(NamedTuple):
    seconds: float
    mb: float  # the most that the largest process held

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.mb:,.0f} MB"


def measure(command, work):
    environment = os.environ | {"LAYERBOOK_CACHE_DIR": str(work / "cache"), "NO_MKDOCS_2_WARNING": "1"}
    with (work / "last.log").open("wb") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment, cwd=work)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed; see {log.name}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1000)


def in_turns(jobs, rounds):
    """The median cost of each job. They take turns, so that a busy spell strikes all alike."""
    by_round = [[job() for job in jobs] for _ in range(rounds)]
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*by_round, strict=True)]


def installed(folder, packages):
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True, capture_output=True)
    return folder / "bin"


def traces(trace, ours, work):
    peers = installed(work / "peers", PEER_PACKAGES)
    for times, rounds in ((1, 5), (10, 3), (None, 1)):
        file = work / "trace.json.gz"
        # In another process, because a child starts with its parent's peak memory.
        with ProcessPoolExecutor(1) as pool:
            if times == 1:
                one_size = pool.submit(repeat_steps, trace, file, 1).result()
                shutil.copy(trace, file)
            size = (
                one_size
                if times == 1
                else pool.submit(repeat_steps, trace, file, times or int(1e9 / one_size) + 1).result()
            )
        commands = [[ours / "layerbook", "show", file]]
        commands += [[peers / "python", "-c", code, file, work] for code in PEERS.values() if times]
        cost, *of_peers = in_turns([partial(measure, command, work) for command in commands], rounds)
        print(f"show, {size / 1e6:,.0f} MB trace: {cost}")
        for name, peer in zip(PEERS, of_peers, strict=False):
            print(
                f"  {name}: {peer}; {peer.seconds / cost.seconds:.1f}x as fast in {cost.mb / peer.mb:.0%} of its memory"
            )


def size_mb(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def zoo(archive, ours, work):
    for name in ("zoo", "tenth", "plain", "site"):
        shutil.rmtree(work / name, ignore_errors=True)
    subprocess.run(["tar", "-xf", archive, "-C", work], check=True)
    tables = sorted((work / "zoo").rglob("*.csv"))
    for table in tables[::10]:
        copy = work / "tenth" / table.relative_to(work / "zoo")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(table, copy)
    (work / "plain/docs").mkdir(parents=True)
    for number in range(len(tables)):
        (work / f"plain/docs/{number or 'index'}.md").write_text(f"# Page {number}\n")
    (work / "plain/mkdocs.yml").write_text("site_name: Plain\ntheme: material\nnav: [index.md]\n")
    added, sizes = tables[0].with_name("added.csv"), {}

    def build(name, *, fresh):
        (work / name / ".meta.yml").write_text("path_pattern: batchsize_{batch_size}/{device}/{model}\n")
        for folder in ("cache", "site") if fresh else ():
            shutil.rmtree(work / folder, ignore_errors=True)
        added.unlink(missing_ok=True) if fresh else shutil.copy(tables[0], added)
        cost = measure([ours / "layerbook", "build", name, "-o", "site", "--strict"], work)
        sizes.setdefault(name, size_mb(work / "site"))
        return cost

    jobs = [partial(measure, [ours / "mkdocs", "build", "-q", "-f", work / "plain/mkdocs.yml"], work)]
    jobs += [partial(build, name, fresh=fresh) for name, fresh in (("tenth", True), ("zoo", True), ("zoo", False))]
    plain, tenth, first, again = in_turns(jobs, 3)
    print(f"MkDocs and Material, {len(tables):,} one-line pages: {plain}")
    print(f"first build: {first}; {first.seconds / plain.seconds:.1f}x as long; the site takes {sizes['zoo']:,.0f} MB")
    print(f"rebuild with one more trace: {again}; {again.seconds / plain.seconds:.1f}x as long")
    growth = first.seconds / tenth.seconds, sizes["zoo"] / sizes["tenth"]
    print("ten times the runs: {:.1f}x the time, {:.1f}x the size".format(*growth))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=Path)
    parser.add_argument("--zoo", type=Path)
    parser.add_argument("--work", type=Path, default=ROOT / ".benchmarks")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    print(f"Python {platform.python_version()} on {len(os.sched_getaffinity(0))} cores")
    ours = installed(options.work.resolve() / "layerbook", [ROOT])
    if options.trace:
        traces(options.trace.resolve(), ours, options.work.resolve())
    if options.zoo:
        zoo(options.zoo.resolve(), ours, options.work.resolve())
