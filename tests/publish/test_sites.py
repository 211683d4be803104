import shutil

from helpers import DATA, TABLE, cli, tree, write
from layerbook.collection import cache
from layerbook.report.addresses import run_folder


def test_build_says_what_it_built_and_what_it_skipped(tmp_path):
    write(tmp_path, {"net.csv": TABLE, "bad.csv": "", "notes.txt": "Recorded on Monday."})
    for _ in range(2):  # the second time, the site lies among the traces
        result = cli("build", tmp_path, "-o", tmp_path / "site")
        assert result.exit_code == 0
        assert "Built 1 run of 1 model; skipped 1 file with problems; passed over 1 file with no run." in result.stdout
        assert result.stderr.startswith("Warning: bad.csv: the file is empty")
    assert not any(str(tmp_path).encode() in content for content in tree(tmp_path / "site").values())


def test_a_failed_build_leaves_the_previous_site(tmp_path):
    traces, site = write(tmp_path / "traces", {"net.csv": TABLE}), tmp_path / "site"
    cli("build", traces / "net.csv", "-o", site)
    before = tree(site)
    assert f"{run_folder('net.csv')}/index.html" in before
    (tmp_path / "empty").mkdir()
    write(traces, {"bad.csv": "", "more.csv": TABLE})
    for arguments in ([traces, "--strict"], [traces / "bad.csv"], [tmp_path / "absent"], [tmp_path / "empty"]):
        assert cli("build", *arguments, "-o", site).exit_code == 2
        assert tree(site) == before


def test_the_output_is_never_the_users_folder(tmp_path):
    before = tree(write(tmp_path, {"traces/net.csv": TABLE}))
    for command, out in (
        ("build", tmp_path),
        ("build", tmp_path / "traces/net.csv"),
        ("generate", tmp_path / "traces"),
    ):
        assert cli(command, tmp_path / "traces", "-o", out).exit_code == 2
    assert tree(tmp_path) == before


def test_a_cached_build_equals_a_fresh_one(tmp_path, monkeypatch):
    traces = write(tmp_path / "traces", {"net.csv": TABLE, "minilm_b1.json.gz.meta.yml": "baseline: net.csv"})
    shutil.copy(DATA / "minilm_b1.json.gz", traces)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    monkeypatch.setenv("LAYERBOOK_CACHE_DIR", str(tmp_path / "cache"))
    cli("build", traces, "-o", tmp_path / "fresh")
    assert any(cache.cache_folder().iterdir())
    cli("build", traces, "-o", tmp_path / "cached")
    assert tree(tmp_path / "fresh") == tree(tmp_path / "cached") != {}


def test_generate_writes_markdown_beside_the_users_pages(tmp_path):
    write(tmp_path, {"traces/net.csv": TABLE, "docs/guide.md": "mine"})
    assert cli("generate", tmp_path / "traces", "-o", tmp_path / "docs").exit_code == 0
    files = tree(tmp_path / "docs")
    assert (files["guide.md"], b"conv1" in files[f"{run_folder('net.csv')}/index.md"]) == (b"mine", True)
    assert "assets/layerbook/vega.js" in files


def test_a_single_files_baseline_gives_away_no_folder(tmp_path):
    write(tmp_path, {"net.csv": TABLE, "net.csv.meta.yml": "baseline: old.csv"})
    assert cli("generate", tmp_path / "net.csv", "-o", tmp_path / "docs").stderr == ""
    assert not any(tmp_path.name.encode() in content for content in tree(tmp_path / "docs").values())
