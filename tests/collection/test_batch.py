import errno
import os
import signal
import subprocess
import sys
import tempfile

import pytest

from helpers import DATA, TABLE, layers_csv, tree, write
from layerbook.build import build_site
from layerbook.collection import cache, parallel
from layerbook.readers import registry
from layerbook.report.addresses import run_folder

GRAPH = '{"Layers": [{"Name": "c", "LayerType": "%s"}]}'
TRACES = {
    "a.csv": layers_csv(),
    "b.csv": layers_csv(conv3=3000),
    "b.csv.meta.yml": "baseline: a.csv",
    "large.json.gz": (DATA / "minilm_b1.json.gz").read_bytes(),
    "engine.profile.json": '[{"count": 10}, {"name": "c", "timeMs": 2, "averageMs": 0.2, "percentage": 100}]',
    "engine.graph.json": GRAPH % "Convolution",
    "bad.csv": "",
}


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """With an empty cache, but for the scripts, which are slow to make."""
    build_site(write(tmp_path / "none", {".keep": ""}))
    assets = {
        name: content
        for name, content in tree(cache.cache_folder()).items()
        if b"document.currentScript" in content[:200] or len(content) > 700_000
    }
    monkeypatch.setenv("LAYERBOOK_CACHE_DIR", str(tmp_path / "cache"))
    write(cache.cache_folder(), assets)
    return write(tmp_path / "traces", TRACES)


@pytest.fixture
def reads(monkeypatch):
    names, read = [], registry.read
    monkeypatch.setattr(registry, "read", lambda source: names.append(source.name) or read(source))
    return names


def test_a_rebuild_reads_no_run_again_and_gives_the_same_files(traces, reads):
    fresh = build_site(traces)
    reads.clear()
    assert build_site(traces) == fresh
    assert reads == ["bad.csv", "engine.graph.json"]


def test_new_facts_do_not_read_a_large_trace_again(traces, reads):
    build_site(traces)
    site = build_site(write(traces, {"large.json.gz.meta.yml": "device: Abacus"}))
    assert b"Abacus" in site.files[f"{run_folder('large.json.gz')}/index.md"]
    assert reads.count("large.json.gz") == 1


def test_the_cache_follows_content_and_companions_not_times(traces):
    build_site(traces)
    before = (traces / "a.csv").stat()
    write(traces, {"a.csv": layers_csv(conv0=7777), "engine.graph.json": GRAPH % "Pooling"})
    os.utime(traces / "a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    files = build_site(traces).files
    assert b"7.78 ms" in files[f"{run_folder('a.csv')}/index.md"]
    assert b"Pooling" in files[f"{run_folder('engine.profile.json')}/data.js"]
    assert b"7777" in next(content for name, content in files.items() if name.endswith("-baseline/data.js"))


def test_a_damaged_or_swapped_entry_is_made_again(traces):
    fresh = build_site(traces)
    entries = [path for path in sorted(cache.cache_folder().iterdir()) if path.stat().st_size < 500_000]
    contents = [path.read_bytes() for path in entries]
    for damage in (
        contents[1:] + contents[:1],
        [c[:-9] for c in contents],
        [c.replace(b"ms", b"ks") for c in contents],
    ):
        for path, content in zip(entries, damage, strict=True):
            path.write_bytes(content)
        assert build_site(traces) == fresh


def test_other_code_reads_again(traces, reads, monkeypatch):
    build_site(traces)
    monkeypatch.setattr(cache, "code_version", lambda: "another")
    build_site(traces)
    assert reads.count("large.json.gz") == 2


def test_a_full_disk_costs_only_the_cache(traces, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "mkstemp", full)
    assert len(build_site(traces).entries) == 4


def test_workers_give_what_one_process_gives(traces, monkeypatch):
    before = set(cache.cache_folder().iterdir())
    alone = build_site(traces)
    for path in set(cache.cache_folder().iterdir()) - before:
        path.unlink()
    monkeypatch.setenv("LAYERBOOK_JOBS", "2")
    monkeypatch.setattr(parallel, "_WORTH_A_WORKER", 100_000)
    assert build_site(traces) == alone


def test_a_worker_that_dies_costs_only_its_item(monkeypatch):
    def work(number):
        return os.kill(os.getpid(), signal.SIGKILL) if number == 3 else number * 10

    monkeypatch.setenv("LAYERBOOK_JOBS", "2")
    assert dict(parallel.in_parallel(work, range(1, 6), [10**7] * 5)) == {0: 10, 1: 20, 2: None, 3: 40, 4: 50}


def test_a_fault_in_a_reader_costs_only_its_file(tmp_path, monkeypatch):
    read = registry.read
    monkeypatch.setattr(registry, "read", lambda source: 1 / 0 if source.name == "odd.csv" else read(source))
    site = build_site(write(tmp_path, {"odd.csv": TABLE + "odd,Add,1", "fine.csv": TABLE}))
    assert list(site.entries) == ["fine.csv"]
    assert list(map(str, site.problems)) == ["odd.csv: a fault in Layerbook (ZeroDivisionError); please report it"]


def test_workers_end_when_their_parent_is_killed():
    script = """
import os, signal, time
from layerbook.collection.parallel import in_parallel
for _ in in_parallel(time.sleep, [0, 300], [10**7] * 2):
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The output only closes once every worker has ended.
    environment = os.environ | {"LAYERBOOK_JOBS": "2"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGKILL


def test_renaming_a_folder_changes_the_batch_size_that_it_gives(tmp_path):
    table = "layer_index,layer_name,layer_type,layer_duration (us)\n0,conv,Conv2D,5\n"
    write(tmp_path, {"8/layer_info.csv": table, ".meta.yml": "model: net"})
    for batch in ("8", "16"):
        folder = next(tmp_path.glob("[0-9]*")).rename(tmp_path / batch)
        (page,) = (
            content
            for name, content in build_site(folder).files.items()
            if name.startswith("runs/") and name.endswith(".md")
        )
        assert f"Batch size </dt><dd>{batch} " in page.decode()


def test_a_sibling_that_arrives_later_leaves_no_duplicate(tmp_path):
    trace = (DATA / "jax_cpu.trace.json.gz").read_bytes()
    assert list(build_site(write(tmp_path, {"perfetto_trace.json.gz": trace})).entries) == ["perfetto_trace.json.gz"]
    assert list(build_site(write(tmp_path, {"host.trace.json.gz": trace})).entries) == ["host.trace.json.gz"]


def test_a_binary_report_is_no_problem_once_its_export_is_there(tmp_path):
    assert len(build_site(write(tmp_path, {"net.nsys-rep": b"\0\1"})).problems) == 1
    assert build_site(write(tmp_path, {"net_kernels.csv": TABLE})).problems == []


def test_kept_workers_serve_the_next_batch_and_end_with_the_last(monkeypatch):
    monkeypatch.setenv("LAYERBOOK_JOBS", "2")

    def workers(work=lambda _: os.getpid()):
        return set(dict(parallel.in_parallel(work, range(4), [10**7] * 4)).values())

    with parallel.workers_kept():
        seen = workers() | workers() | workers()
        assert len(seen) <= 2
        assert os.getpid() not in seen
        assert None in workers(lambda item: os._exit(1) if item == 1 else 0)
        later = workers()  # a death costs no later batch
        assert None not in later
    for pid in seen | later:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
