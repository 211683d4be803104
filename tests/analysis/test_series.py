import pytest

from helpers import make_run
from layerbook.analysis.findings.evidence import Evidence
from layerbook.analysis.series import histories, lacking_layers, speed_ranks, sweeps, variants
from layerbook.analysis.summary import summarise


def run(path, time_us=100, basis="step", **facts):
    return summarise(Evidence(make_run([("c", "Conv", time_us)], facts=facts, path=path, basis=basis)))


def paths(runs):
    return [one.path for one in runs]


@pytest.mark.parametrize(
    ("times", "level"),
    [
        ({1: 100, 2: 125, 4: 205, 8: 400}, 4),  # 10, 16, 19.5 and 20 inputs per millisecond
        ({1: 100, 2: 110, 4: 120}, None),
        ({1: 100, 2: 300}, 1),
    ],
)
def test_throughput_levels_off_near_its_best(times, level):
    (sweep,) = sweeps(run(str(batch), time, batch_size=batch) for batch, time in times.items())
    assert (sweep.level and sweep.level.fact("batch_size")) == level


def test_a_sweep_keeps_to_one_device_and_takes_the_latest_run():
    runs = [run("a1", batch_size=1, device="A"), run("b2", batch_size=2, device="B")]
    runs += [run(f"a2 in {year}", batch_size=2, device="A", date=f"{year}-01-01") for year in (2026, 2025)]
    assert [paths(sweep.runs) for sweep in sweeps(runs)] == [["a1", "a2 in 2026"]]


def test_a_history_goes_by_date_and_else_by_path():
    dated = [
        run("a", date="2026-02-01"),
        run("b", date="2026-01-01"),
        run("c"),
        run("d", date="2026-03-01", device="X"),
    ]
    assert list(map(paths, histories(dated))) == [["b", "a"]]
    assert list(map(paths, histories([run("r10", commit="a"), run("r9", commit="b")]))) == [["r9", "r10"]]


def test_variants_stand_against_the_declared_or_plainest_run():
    fused, half, plain = (run(name, device="T4", variant=name) for name in ("fused", "half", "baseline"))
    runs = [fused, half, plain, run("elsewhere", device="A100")]
    assert list(map(paths, variants(runs, {}))) == [["baseline", "fused"], ["baseline", "half"]]
    assert list(map(paths, variants(runs, {"fused": half}))) == [["half", "fused"], ["half", "baseline"]]


def test_only_comparable_runs_are_ranked():
    def timed(model, time, device="T4", batch_size=8, **others):
        return run(model, time, model=model, device=device, batch_size=batch_size, **others)

    runs = [timed("slow", 9), timed("fast", 5), timed("big", 1, batch_size=16), timed("whole", 1, basis="capture")]
    runs += [timed("vague", 1, "GPU"), timed("vaguer", 2, "GPU")]
    assert speed_ranks(runs) == {"fast": (1, 2), "slow": (2, 2)}


def test_a_run_lacks_layers_that_another_batch_or_device_has():
    def convolutions(path, count, batch=1, device="T4", name="c"):
        rows = [(f"{name}{n}", "Conv", 1) for n in range(count)]
        return summarise(Evidence(make_run(rows, facts={"batch_size": batch, "device": device}, path=path)))

    runs = [convolutions("whole", 20), convolutions("nearly", 19, batch=2), convolutions("big batch", 5, batch=4)]
    runs += [convolutions("small card", 8, device="K80"), convolutions("fused", 8, device="H100", name="f")]
    assert lacking_layers(runs) == {
        "big batch": "it has 5 of the 20 convolutions and matrix products in whole",
        "small card": "it has 8 of the 20 convolutions and matrix products in whole",
    }
