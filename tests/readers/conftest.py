import pytest

from helpers import write
from layerbook.readers import registry
from layerbook.readers.source import Source


@pytest.fixture
def read(tmp_path):
    """The one trace of a file, as its reader gives it."""

    def read(content, beside=None):
        folder = write(tmp_path, {"trace": content} | (beside or {}))
        (trace,) = registry.read(Source(folder / "trace", [folder / name for name in beside or {}]))
        return trace

    return read
