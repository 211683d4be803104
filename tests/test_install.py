"""Layerbook as users get it: in a clean environment, away from this checkout. These tests download its dependencies."""

import os
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT, TABLE, write

pytestmark = pytest.mark.install


def run(*command, cwd):
    # Nothing is compiled as it is installed, so Python must keep what it compiles as it runs.
    left_out = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in left_out}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder / "bin"


@pytest.fixture
def source(tmp_path):
    for name in ("generator", "templates"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    return write(tmp_path / "source", {name: (ROOT / name).read_bytes() for name in ("pyproject.toml", "README.md")})


def install(programs, requirement):
    pip = (sys.executable, "-m", "pip", "--python", programs / "python", "--disable-pip-version-check")
    run(*pip, "uninstall", "--yes", "layerbook", cwd=programs)
    run(*pip, "install", "--no-compile", requirement, cwd=programs)


def assert_builds_a_site(programs, folder):
    write(folder, {"traces/net.csv": TABLE})
    assert "Built 1 run" in run(programs / "layerbook", "build", "traces", "-o", "built", "--strict", cwd=folder)
    run(programs / "layerbook", "init", cwd=folder)
    run(programs / "mkdocs", "build", "--strict", cwd=folder)
    for site in (folder / "built", folder / "site"):
        assert "conv1" in next(site.glob("runs/*/index.html")).read_text()
        assert b"lb-chart" in (site / "assets/layerbook/layerbook.js").read_bytes()


def test_from_a_wheel(programs, source, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source, cwd=tmp_path)
    shutil.rmtree(source)
    install(programs, next(tmp_path.glob("*.whl")))
    assert_builds_a_site(programs, tmp_path / "project")


def test_from_a_git_url_and_from_the_wheel_that_init_leaves_for_ci(programs, source, tmp_path):
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "All"],
    ):
        run("git", *command, cwd=source)
    install(programs, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    assert_builds_a_site(programs, tmp_path / "project")
    install(programs, next(tmp_path.glob("project/.github/*.whl")))
    assert_builds_a_site(programs, tmp_path / "runner")
