"""Small builders that many tests share."""

import json
import socket
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from click.testing import CliRunner
from mkdocs.commands.build import build
from mkdocs.config import load_config

from layerbook.cli import main
from layerbook.model.facts import facts_from
from layerbook.model.layers import make_layers
from layerbook.model.run import Run

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
SAMPLES = ROOT / "traces/mlmodelscope"
RESNET = SAMPLES / "resnet101_mxnet_b1.txt"
DENSENET = SAMPLES / "densenet121_mxnet_b32.txt"
GOOGLENET = SAMPLES / "googlenet_tf_cpu_b1.txt"
INCEPTION = SAMPLES / "inception_v1_tf_gpu_b128.txt"
MOBILENET = SAMPLES / "mobilenet_v1_tf_gpu_b64.txt"

TABLE = "name,type,duration (us)\nconv1,Conv,300\nrelu1,Relu,100\n"
MKDOCS = """
site_name: Test
use_directory_urls: false
theme: {name: material, font: false}
plugins:
  - search
  - layerbook: {section: .}
"""


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def make_run(rows, /, columns="name type duration_us", facts=None, **fields):
    """A run from a tuple per layer."""
    layers = make_layers(dict(zip(columns.split(), map(list, zip(*rows, strict=True)), strict=True)))
    facts = facts_from("declared", **{"model": "net", **(facts or {})})
    return Run("table", "Table", fields.pop("basis", "step"), layers, facts, **{"path": "net.csv", **fields})


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def build_mkdocs(config_file, **options):
    config = load_config(str(config_file), **options)
    config.plugins.on_startup(command="build", dirty=False)
    build(config)
    return Path(config.site_dir)


def build_project(folder, files, **options):
    """Build an MkDocs project with the plugin, and give the site's folder."""
    write(folder, {"mkdocs.yml": MKDOCS, "docs/.keep": "", "traces/.keep": "", **files})
    return build_mkdocs(folder / "mkdocs.yml", **options)


def notes(run, kind=None):
    return " ".join(note.text for note in run.notes if kind in (None, note.kind))


def layers_csv(everything=1, **times):
    """Six convolutions of 1,000 µs and six activations of 100 µs, but for the times given."""
    usual = [(f"{kind.lower()}{n}", kind, time) for n in range(6) for kind, time in (("Conv", 1000), ("Relu", 100))]
    return "name,type,time (us)\n" + "".join(f"{n},{kind},{times.get(n, t) * everything}\n" for n, kind, t in usual)


def tree(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def comes_to(address, wanted, page=""):
    """Whether a page of a server that the test started passes a test within a minute."""
    for _ in range(600):
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://{address}/{page}") as reply:
            if wanted(reply.read().decode()):
                return True
        time.sleep(0.1)
    return False


def shown(file, *options):
    result = cli("show", file, "--json", *options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def codes(run):
    return [note.code.public_name for note in run.notes]
