import os
import signal
import subprocess
import sys
import time
import unicodedata
from pathlib import Path

import pytest

from helpers import DATA, TABLE, cli, layers_csv, shown, tree, write
from layerbook.build import build_site
from layerbook.report.addresses import change_folder, model_folder, run_folder

COMMAND = [sys.executable, "-m", "layerbook"]


def test_a_pipe_on_windows_keeps_the_signs(tmp_path):
    write(tmp_path, {"a.csv": layers_csv(conv3=3000), "b.csv": layers_csv()})
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*COMMAND, "compare", "a.csv", "b.csv"], cwd=tmp_path, env=environment, capture_output=True)
    assert "(-23.3%)" in done.stdout.decode("cp1252")  # 8.6 ms to 6.6 ms
    assert b"?" not in done.stdout


def test_backslashes_and_decomposed_names_give_the_same_site(tmp_path):
    def site(form, slash):
        files = {"é/réseau.csv": TABLE, "f.csv": TABLE, "f.csv.meta.yml": f"baseline: é{slash}réseau.csv"}
        files = {unicodedata.normalize(form, name): unicodedata.normalize(form, text) for name, text in files.items()}
        return build_site(write(tmp_path / form, files))

    one, other = site("NFC", "/"), site("NFD", "\\")
    assert (one.files, one.problems) == (other.files, [])
    for address, name in ((run_folder, "é/réseau.csv"), (model_folder, "réseau")):
        assert address(name) in one.files[f"{address(unicodedata.normalize('NFD', name))}/index.md"].decode()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the two names are one file")
def test_two_names_that_differ_only_in_form_stay_two_runs(tmp_path):
    assert len(build_site(write(tmp_path, {"\u00e9.csv": TABLE, "e\u0301.csv": layers_csv()})).entries) == 2


@pytest.mark.parametrize("store", [".git/annex/objects/x1", ".dvc/cache/files/md5"])
def test_a_trace_in_a_store_of_large_files_keeps_its_name_and_facts(tmp_path, store):
    write(tmp_path, {f"{store}/9f3a": TABLE, "traces/net.csv.meta.yml": "batch_size: 8"})
    (tmp_path / "traces/net.csv").symlink_to(f"../{store}/9f3a")
    facts = shown(tmp_path / "traces/net.csv")["facts"]
    assert (facts["model"]["value"], facts["batch_size"]["value"]) == ("net", 8)
    site = build_site(tmp_path / "traces")
    assert (site.entries["net.csv"].declared["batch_size"].value, site.problems) == (8, [])


def test_a_link_without_facts_takes_those_of_its_target(tmp_path):
    write(tmp_path, {"runs/7.csv": TABLE, "runs/7.csv.meta.yml": "batch_size: 8"})
    (tmp_path / "latest.csv").symlink_to("runs/7.csv")
    assert shown(tmp_path / "latest.csv")["facts"]["batch_size"]["value"] == 8


def test_exports_take_over_their_traces_facts_and_baselines(tmp_path):
    traces = write(tmp_path, {"a.csv": TABLE, "b.csv": TABLE, "c.csv": TABLE, "c.csv.meta.yml": "model: C"})
    write(traces, {"b.csv.meta.yml": "baseline: a.csv"})
    for name, export in (("a", "a"), ("b", "b"), ("c", "renamed")):
        cli("export", traces / f"{name}.csv", "-o", traces / f"{export}.layerbook.json.gz")
        (traces / f"{name}.csv").unlink()
    site = build_site(traces)
    assert (site.problems, [one.path for one in site.passed_over]) == ([], ["c.csv.meta.yml"])
    assert b"Unchanged" in site.files[f"{change_folder('b.layerbook.json.gz', 'baseline')}/index.md"]


def test_generate_from_an_empty_folder_keeps_the_reports(tmp_path):
    write(tmp_path, {"traces/net.csv": TABLE, "empty/.keep": ""})
    cli("generate", tmp_path / "traces", "-o", tmp_path / "docs")
    before = tree(tmp_path / "docs")
    assert cli("generate", tmp_path / "empty", "-o", tmp_path / "docs").exit_code == 2
    assert tree(tmp_path / "docs") == before


def test_generate_into_a_folder_of_traces_keeps_its_runs(tmp_path):
    write(tmp_path, {"a.csv": TABLE, "sub/b.csv": TABLE})
    for _ in range(2):
        assert "2 runs of 2 models; nothing was skipped" in cli("generate", tmp_path, "-o", tmp_path / "sub").stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
@pytest.mark.parametrize("arguments", [["--help"], ["show", "net.csv"], ["show", "net.csv", "--json"]])
def test_a_full_disk_is_one_line(tmp_path, arguments):
    with Path("/dev/full").open("wb") as full:
        folder = write(tmp_path, {"net.csv": TABLE})
        done = subprocess.run([*COMMAND, *arguments], cwd=folder, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: the output cannot be written: No space left on device\n")


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_an_interrupt_within_an_import_is_one_line(module):
    """A library may turn it into an error of its own, as numpy does."""
    program = f"""
import signal, sys
class Interrupting:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                pass
            raise ImportError("it broke off")
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupting())
from layerbook.__main__ import run
run()
"""
    done = subprocess.run([sys.executable, "-c", program, "show", "x"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the workers in /proc")
def test_workers_that_are_starting_ignore_an_interrupt(tmp_path):
    write(tmp_path, {f"traces/{n}.json.gz": (DATA / "minilm_b1.json.gz").read_bytes() for n in range(40)})
    environment = os.environ | {"LAYERBOOK_JOBS": "2", "LAYERBOOK_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(
        [*COMMAND, "generate", "traces", "-o", "docs"],
        cwd=tmp_path,
        env=environment,
        stderr=subprocess.PIPE,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        children = Path(f"/proc/{command.pid}/task/{command.pid}/children")
        while command.poll() is None and len(children.read_text().split()) < 4:  # two trackers and two workers
            time.sleep(0.01)
        time.sleep(0.05)
        os.killpg(command.pid, signal.SIGINT)
        assert (command.communicate()[1], command.returncode) == (b"Interrupted.\n", 130)
