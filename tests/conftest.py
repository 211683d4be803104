import os
from functools import cache

import pytest
from filelock import FileLock
from hypothesis import settings

import layerbook
from helpers import ROOT, build_mkdocs, write
from layerbook.analysis.timing.scales import edits_of, parse_scale
from layerbook.analysis.timing.timing import Timing
from layerbook.report import assets

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


# One worker takes a whole file. These go first, so that neither is left alone with a long one at the end.
SLOWEST = ("tests/test_install", "tests/test_plugin", "tests/test_fuzz", "tests/jobs", "tests/browser", "tests/publish")


def pytest_collection_modifyitems(items):
    def turn(item):
        return next((place for place, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))

    items.sort(key=turn)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """Of all the workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared_folder):
    os.environ["LAYERBOOK_CACHE_DIR"] = str(shared_folder / "cache")
    # These take seconds, and each test with a cache of its own would make them again.
    assets._vega, assets._specifications = cache(assets._vega), cache(assets._specifications)


@pytest.fixture
def load(tmp_path):
    """Load a trace from its content, under a name that says nothing of its format."""

    def load(content, name="trace.dat", meta=None):
        write(tmp_path, {name: content} | ({f"{name}.meta.yml": meta} if meta else {}))
        return layerbook.load(tmp_path / name)

    return load


@pytest.fixture(scope="session")
def demo_site(shared_folder, private_cache):
    """This repository's own site, built strictly. The first worker that needs it builds it for all."""
    folder = shared_folder / "demo"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "built").exists():
            build_mkdocs(ROOT / "mkdocs.yml", site_dir=str(folder / "book"), strict=True)
            (folder / "built").touch()
    return folder / "book"


@pytest.fixture
def timing(load):
    """Of a trace or a simulated machine, with no step set aside."""
    return lambda trace: Timing.of(load(trace if isinstance(trace, str) else trace.trace(), meta="warmup_steps: 0"))


@pytest.fixture
def predict(timing):
    def predict(trace, *scales):
        found = timing(trace)
        return found.predict_us(*edits_of(map(parse_scale, scales), found.trace))

    return predict
