"""`layerbook show` on PyTorch traces, beside the previous release and the peers."""

import shutil
import subprocess
from functools import partial

from measuring import FailedError, apart, in_turns, installed, measure, row
from repeat import repeat_steps

_PROGRAMS = {
    "torch-tb-profiler": "import sys; from torch_tb_profiler.profiler.data import RunProfileData as R; "
    "R.parse('worker', None, sys.argv[1], '.')",
    "HolisticTraceAnalysis": "import sys, os; from hta.trace_analysis import TraceAnalysis as T; "
    "T(trace_files={0: sys.argv[1]}, trace_dir=os.path.dirname(sys.argv[1])).get_gpu_kernel_breakdown(visualize=False)",
}
_PACKAGES = ["torch-tb-profiler==0.4.3", "HolisticTraceAnalysis==0.5.0", "pandas<3"]
_TRACELENS_NEEDS = ["pandas", "tqdm", "openpyxl", "tabulate", "orjson", "PyYAML", "matplotlib"]


def install_release(repository, commit, work):
    source = work / f"source-{commit}"
    source.mkdir(exist_ok=True)
    archive = subprocess.run(["git", "archive", commit], cwd=repository, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], cwd=source, input=archive, check=True)
    return installed(work / f"layerbook-{commit}", [source])


def install_peers(tracelens, work):
    """By name, each one's command without its file. `tracelens` is its source, as a folder or an archive, or None."""
    python = installed(work / "peers", _PACKAGES) / "python"
    peers = {name: [python, "-c", program] for name, program in _PROGRAMS.items()}
    if tracelens:
        report = installed(work / "tracelens", _TRACELENS_NEEDS, ["--no-deps", tracelens])
        peers["TraceLens"] = [
            report / "TraceLens_generate_perf_report_pytorch",
            "--output_csvs_dir",
            "csvs",
            "--profile_json_path",
        ]
    return peers


def measure_traces(traces, ours, previous, peers, work):
    """The first trace is also made ten times as long, and then 1 GB."""
    costs = []
    for trace in traces:
        copy = work / "copy.pt.trace.json.gz"  # a peer may write beside its input
        copy.unlink(missing_ok=True)
        shutil.copyfile(trace, copy)
        cost, before = _against_release(trace.name, copy, ours, previous, work, rounds=31)
        row("time over the previous release's", cost.over(before), 1.05)
        _against_peers(copy, ours, peers, work, rounds=3)
        costs.append(cost)

    longer = work / "longer.pt.trace.json.gz"
    size = apart(repeat_steps, traces[0], longer, 10)
    # On a shared host, one round's ratio is off by 0.1 or more, and this one lies close to its target.
    cost, before = _against_release(f"{size / 1e6:,.0f} MB", longer, ours, previous, work, rounds=101)
    row("time over the previous release's", cost.over(before), 0.8)
    row("memory over the previous release's", cost.mb / before.mb, 1.5)
    row("time of ten times the steps", cost.seconds / costs[0].seconds, 11)
    _against_peers(longer, ours, peers, work, rounds=1)

    size = apart(repeat_steps, traces[0], longer, int(1e10 / size) + 1)
    cost, before = _against_release(f"{size / 1e6:,.0f} MB", longer, ours, previous, work, rounds=11)
    row("time over the previous release's", cost.over(before))
    row("its memory in GB", cost.mb / 1000, 1)


def _against_release(name, file, ours, previous, work, rounds):
    cost, before = in_turns(
        [partial(measure, [one / "layerbook", "show", file], work) for one in (ours, previous)], rounds
    )
    print(f"show on {name}: {cost}; the previous release: {before}")
    return cost, before


def _against_peers(file, ours, peers, work, rounds):
    for name, command in peers.items():
        try:
            commands = ([ours / "layerbook", "show", file], [*command, file])
            cost, peer = in_turns([partial(measure, one, work) for one in commands], rounds)
        except FailedError as error:
            print(f"  {name} does not read it. {error}")
        else:
            row(f"times as fast as {name} ({peer}, against {cost})", peer.over(cost))
