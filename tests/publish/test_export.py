import json

import pytest

import layerbook
from helpers import DATA, INCEPTION, TABLE, cli, write
from layerbook.analysis.findings.evidence import Evidence
from layerbook.report.run_page import run_page
from tracing import kineto, launch, op, span, step

STORED = DATA / "version_1.layerbook.json"
GPU_STEPS = [
    [step(n, t, 90), op("aten::mm", t + 2, 40, [[4, 8], [8, 2]]), *launch("gemm", t + 3, t + 9, 20 + n)]
    for n, t in enumerate((0, 100, 200))
]


@pytest.mark.parametrize(
    "trace", [INCEPTION, *(path for path in sorted(DATA.iterdir()) if path.suffix != ".md")], ids=lambda path: path.name
)
def test_an_export_reads_back_to_the_same_report(trace, tmp_path):
    out = tmp_path / "meaningless.gz"
    assert cli("export", trace, "-o", out).exit_code == 0
    assert cli("show", out, "--json").stdout == cli("show", trace, "--json").stdout
    original, exported = layerbook.load(trace), layerbook.load(out)
    exported.path = original.path
    assert run_page(Evidence(exported), None) == run_page(Evidence(original), None)
    assert {key: rows.tolist() for key, rows in exported.samples.items()} == {
        key: rows.tolist() for key, rows in original.samples.items()
    }


def test_an_export_holds_no_private_facts(tmp_path):
    frame = span("/home/secret/train.py(9): main", 0, 300, "python_function")
    trace = "secret/secret_123.1700000000000.pt.trace.json"
    write(tmp_path, {trace: kineto(*GPU_STEPS, frame, host_name="secret"), ".meta.yml": "baseline: secret/old.json"})
    cli("export", tmp_path / trace, "-o", tmp_path / "out.json")
    assert "gemm" in (tmp_path / "out.json").read_text()
    assert "secret" not in (tmp_path / "out.json").read_text()


def test_an_export_replaces_only_an_export(tmp_path):
    write(tmp_path, {"net.csv": TABLE})
    statuses = [
        cli("export", tmp_path / "net.csv", "-o", tmp_path / out).exit_code
        for out in ("a.json", "a.json", "net.csv", ".")
    ]
    assert (statuses, (tmp_path / "net.csv").read_text()) == ([0, 0, 2, 2], TABLE)


def test_version_1_stays_readable(load):
    """The file is an export of GPU_STEPS, and must never be written again."""
    run = layerbook.load(STORED)
    assert (run.format, run.fact("model"), run.fact("batch_size"), run.step_us) == ("pytorch", "tiny", 4, 90)
    assert (run.values("duration_us"), run.values("flops")) == ([21], [2 * 4 * 8 * 2])
    assert run.samples["duration_us"].tolist() == [[20, 21, 22]]
    assert [(part.name, part.duration_us) for part in run.layer_kernels] == [("gemm", 21)]
    assert load(json.dumps(json.loads(STORED.read_text()), indent=2, sort_keys=True)).step_us == 90


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"layerbook_export": 3}, "has format 3.*upgrade"),
        ({"step_us": -1}, "negative"),
        ({"samples": {"duration_us": []}}, "samples do not match"),
        ({"facts": {"token": {"value": "x", "source": "declared"}}}, "`token` is invalid"),
        ({"kernel_names": []}, "damaged"),
    ],
)
def test_a_newer_or_damaged_export_is_refused(load, change, cause):
    with pytest.raises(layerbook.TraceError, match=cause):
        load(json.dumps(json.loads(STORED.read_text()) | change))
