"""Usage: python tests/benchmarks/jobs.py FOLDER. Times `show` and `build` on simulated jobs, as whole processes."""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from cluster_simulation import Cluster, data_parallel

SIZES = (16, 128, 1024)
LAYERBOOK = (sys.executable, "-m", "layerbook")


def simulate(folder, size):
    """Ten steps of twenty buckets, with one slow loader."""
    folder.mkdir(parents=True, exist_ok=True)
    step = data_parallel(load=lambda rank, n: 6000 if rank == size // 3 else 200 + (rank * 7 + n * 13) % 50, buckets=20)
    cluster = Cluster(size, 10, step)
    for rank in range(size):
        (folder / f"rank{rank}.json.gz").write_bytes(gzip.compress(cluster.trace(rank).encode(), 1))


def measure(*arguments):
    """Seconds, and the peak megabytes of the largest process, with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        environment = os.environ | {"LAYERBOOK_CACHE_DIR": cache}
        process = subprocess.Popen([*LAYERBOOK, *map(str, arguments)], stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return time.perf_counter() - began, usage.ru_maxrss / 1000


def main(work):
    for size in SIZES:  # in a process of its own, or its memory would count as that of each later one
        subprocess.run([sys.executable, __file__, work / f"job_{size}", str(size)], check=True)
    print("One rank: show {:.1f} s, {:.0f} MB".format(*measure("show", work / "job_16/rank0.json.gz")))
    for size in SIZES:
        job = work / f"job_{size}"
        figures = (*measure("show", job), *measure("build", job, "-o", work / f"site_{size}"))
        print("{} ranks: show {:.1f} s, {:.0f} MB; build {:.1f} s, {:.0f} MB".format(size, *figures))


if __name__ == "__main__":
    simulate(Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[2:] else main(Path(sys.argv[1]))
