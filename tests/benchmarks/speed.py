"""Layerbook beside its previous release and its peers. Each part runs only where its input is given."""

import argparse
import os
import platform
from pathlib import Path

from growth import measure_ranks, measure_tokens
from large_traces import install_peers, install_release, measure_traces
from measuring import installed
from native import measure_native
from zoo import measure_zoo

ROOT = Path(__file__).parents[2]


def whole_path(text):
    return Path(text).resolve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=whole_path, action="append", help="a gzipped PyTorch trace; may be repeated")
    parser.add_argument("--previous", default="c7021b2", help="the commit of the previous release")
    parser.add_argument("--tracelens", type=whole_path, help="TraceLens's source, as a folder or an archive")
    parser.add_argument("--zoo", type=whole_path, help="an archive of zoo/batchsize_N/DEVICE/MODEL.csv")
    parser.add_argument("--growth", action="store_true", help="simulate ten times the tokens and the ranks")
    parser.add_argument("--native", action="store_true", help="simulate large files of Nsight, rocprofv3 and XProf")
    parser.add_argument("--work", type=whole_path, default=ROOT / ".benchmarks")
    options = parser.parse_args()
    work = options.work
    work.mkdir(parents=True, exist_ok=True)
    print(f"Python {platform.python_version()} on {len(os.sched_getaffinity(0))} cores")
    ours = installed(work / "layerbook", [ROOT])
    previous = install_release(ROOT, options.previous, work)
    if options.trace:
        measure_traces(options.trace, ours, previous, install_peers(options.tracelens, work), work)
    if options.native:
        measure_native(ours, previous, work)
    if options.zoo:
        measure_zoo(options.zoo, ours, previous, work)
    if options.growth:
        measure_tokens(ours, work)
        measure_ranks(ours, previous, work)
