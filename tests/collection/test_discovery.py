from pathlib import Path

import pytest

from helpers import TABLE, write
from layerbook.collection.discovery import list_traces
from layerbook.collection.names import model_name


def test_plain_non_traces_are_not_listed(tmp_path):
    names = ["b.csv", "a/c.log", "README.md", "record.py", ".hidden.csv", ".git/x.csv", "net.onnx", "t.json.tmp"]
    listing = list_traces(write(tmp_path, dict.fromkeys(names, TABLE)))
    assert sorted(map(listing.name, listing.files)) == ["a/c.log", "b.csv"]
    assert not listing.problems


def test_links_out_of_the_folder_are_not_followed(tmp_path):
    write(tmp_path, {"secret/a.csv": TABLE, "traces/own.csv": TABLE})
    (tmp_path / "traces/file.csv").symlink_to(tmp_path / "secret/a.csv")
    (tmp_path / "traces/folder").symlink_to(tmp_path / "secret")
    listing = list_traces(tmp_path / "traces")
    assert [file.name for file in listing.files] == ["own.csv"]
    assert [problem.path for problem in listing.problems] == ["file.csv", "folder"]


def test_a_meta_file_without_its_trace_is_a_problem(tmp_path):
    (problem,) = list_traces(write(tmp_path, {"a.csv": TABLE, "a.meta.yml": "model: A"})).problems
    assert "whole file name" in problem.cause


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("resnet_v1.5.pt.trace.json.gz", "resnet_v1.5"),
        ("bert/trace.json", "bert"),
        ("bert/gpu-box_4242.1718000000000.pt.trace.json", "bert"),
        ("bert/rank-3.json", "bert"),
        ("llama_rank3.json", "llama"),
        ("vit/plugins/profile/2026_01_02_03_04_05/host.trace.json.gz", "vit"),
        ("inception/128/layer_info.csv", "inception"),
    ],
)
def test_a_model_is_named_by_its_file_or_folder(path, model):
    assert model_name(Path("/traces", path), Path("/traces")) == model
