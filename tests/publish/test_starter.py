import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from helpers import ROOT, TABLE, build_mkdocs, cli, layers_csv, tree, write
from layerbook.publish import own_source
from layerbook.publish.starter import WORKFLOW


def steps(folder):
    return yaml.safe_load((folder / WORKFLOW).read_text())["jobs"]["build"]["steps"]


def test_a_new_site_builds_strictly(tmp_path):
    assert cli("init", tmp_path).exit_code == 0
    site = build_mkdocs(write(tmp_path, {"traces/net.csv": TABLE}) / "mkdocs.yml", strict=True)
    assert "400 µs" in (site / "index.html").read_text()


def test_init_keeps_every_file_that_is_there(tmp_path):
    own = {"mkdocs.yml": b"site_name: Mine", ".gitignore": b"*.o", "docs/index.md": b"# Home"}
    said = cli("init", write(tmp_path, own)).stdout
    assert tree(tmp_path).items() >= own.items()
    assert "Add `- layerbook` under `plugins:`" in said


def test_existing_pages_keep_the_front_of_a_new_site(tmp_path):
    cli("init", write(tmp_path, {"docs/index.md": "# Home"}))
    assert (build_mkdocs(tmp_path / "mkdocs.yml", strict=True) / "reports/index.html").is_file()


@pytest.mark.parametrize(
    ("url", "installed"),
    [
        ("https://example.org/layerbook.git", "git+https://example.org/layerbook.git@abc"),
        ("https://me:token@example.org/layerbook.git", None),
        ("file:///home/me/layerbook", None),
    ],
)
def test_the_workflow_installs_from_git_only_where_a_runner_can(monkeypatch, url, installed):
    origin = json.dumps({"url": url, "vcs_info": {"commit_id": "abc"}})
    monkeypatch.setattr(own_source, "distribution", lambda _: SimpleNamespace(read_text=lambda _: origin))
    assert own_source.git_url() == installed


def test_the_source_can_be_chosen_but_is_never_a_bare_name(tmp_path):
    assert cli("init", tmp_path, "--source", "layerbook").exit_code == 2
    cli("init", tmp_path, "--source", "vendor/my layerbook")
    assert "pip install 'vendor/my layerbook'\n" in [step.get("run") for step in steps(tmp_path)]


def test_the_workflow_writes_the_comparison_into_the_job_summary(tmp_path):
    cli("init", tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def status():
        environment = os.environ | {"GITHUB_STEP_SUMMARY": "summary.md", "PATH": path}
        return subprocess.run(["bash", "-ec", steps(tmp_path)[-1]["run"]], cwd=tmp_path, env=environment).returncode

    assert status() == 0  # before the first trace
    write(tmp_path, {".base/traces/net.csv": layers_csv(), "traces/net.csv": layers_csv(conv3=3000)})
    assert status() == 1
    assert "| `conv3` | slower | 1 ms | 3 ms | +2 ms |" in (tmp_path / "summary.md").read_text()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflows_pass_actionlint(tmp_path):
    cli("init", tmp_path)
    files = [tmp_path / WORKFLOW, *ROOT.glob(".github/workflows/*.yml")]
    assert subprocess.run(["actionlint", *files]).returncode == 0
