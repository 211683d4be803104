"""Layerbook as users get it: away from this checkout, in an environment with only what it says that it needs.

Those packages are linked from this environment, since pip takes half a minute to fetch them again. It does download
the build backend.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from helpers import ROOT, TABLE, write

pytestmark = pytest.mark.install
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def run(*command, cwd):
    # Nothing is compiled as it is installed, so Python must keep what it compiles as it runs.
    left_out = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in left_out}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def needed_by(name, extras=()):
    """The installed packages that one needs, at any depth."""
    for requirement in map(Requirement, distribution(name).requires or ()):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield distribution(requirement.name)
            yield from needed_by(requirement.name, requirement.extras)


@pytest.fixture
def source(tmp_path):
    for name in ("generator", "templates"):
        shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    return write(tmp_path / "source", {name: (ROOT / name).read_bytes() for name in ("pyproject.toml", "README.md")})


def installed(requirement, folder):
    """Gives the folder of the commands."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for package in {one.name: one for one in needed_by("layerbook")}.values():
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / top).exists():
                (packages / top).symlink_to(package.locate_file(top))
    # With no leave to touch those, which are this environment's own.
    run(*PIP, "--python", folder / "bin/python", "install", "--no-deps", "--no-compile", requirement, cwd=folder)
    return folder / "bin"


def assert_builds_a_site(programs, folder):
    write(folder, {"traces/net.csv": TABLE})
    assert "Built 1 run" in run(programs / "layerbook", "build", "traces", "-o", "built", "--strict", cwd=folder)
    run(programs / "layerbook", "init", cwd=folder)
    run(programs / "python", "-m", "mkdocs", "build", "--strict", cwd=folder)
    for site in (folder / "built", folder / "site"):
        assert "conv1" in next(site.glob("runs/*/index.html")).read_text()
        assert b"lb-chart" in (site / "assets/layerbook/layerbook.js").read_bytes()


def test_from_a_wheel(source, tmp_path):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source, cwd=tmp_path)
    shutil.rmtree(source)
    programs = installed(next(tmp_path.glob("*.whl")), tmp_path / "environment")
    assert "No broken requirements" in run(*PIP, "--python", programs / "python", "check", cwd=tmp_path)
    assert_builds_a_site(programs, tmp_path / "project")


def test_from_a_git_url_and_from_the_wheel_that_init_leaves_for_ci(source, tmp_path):
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "All"],
    ):
        run("git", *command, cwd=source)
    programs = installed(f"git+{source.as_uri()}", tmp_path / "environment")
    shutil.rmtree(source)
    assert_builds_a_site(programs, tmp_path / "project")
    programs = installed(next(tmp_path.glob("project/.github/*.whl")), tmp_path / "of-runner")
    assert_builds_a_site(programs, tmp_path / "runner")
