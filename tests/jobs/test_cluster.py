"""Against a Dask cluster that the tests start on this machine."""

import os

import pytest
from distributed import LocalCluster

from cluster_simulation import Cluster, data_parallel
from helpers import cli, free_address, tree, write
from layerbook.build import build_site
from layerbook.collection import cluster as remote
from layerbook.model.errors import SiteError

JOB = Cluster(4, 3, data_parallel(load=lambda rank, _: 3000 if rank == 2 else 200))


def local_cluster(workers):
    return LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def test_the_site_is_the_same_byte_for_byte(tmp_path, monkeypatch):
    traces = write(tmp_path / "traces", JOB.files() | {"broken.json": "{", "net.csv": "name,time (us)\nconv,5\n"})
    monkeypatch.setenv("LAYERBOOK_CACHE_DIR", str(tmp_path / "here"))
    here = build_site(traces)
    monkeypatch.setenv("LAYERBOOK_CACHE_DIR", str(tmp_path / "workers"))
    with local_cluster(2) as cluster:
        monkeypatch.setenv("LAYERBOOK_CACHE_DIR", str(tmp_path / "client"))
        monkeypatch.setenv("LAYERBOOK_SCHEDULER", cluster.scheduler_address)
        there = build_site(traces)
    assert (there.files, there.problems) == (here.files, here.problems)
    assert tree(tmp_path / "workers")


def test_an_unreachable_scheduler_costs_no_earlier_site(tmp_path, monkeypatch):
    traces = write(tmp_path / "traces", {"net.csv": "name,time (us)\nconv,5\n"})
    assert cli("generate", traces, "-o", tmp_path / "docs").exit_code == 0
    before, address = tree(tmp_path / "docs"), f"tcp://{free_address()}"
    write(traces, {"net.csv": "name,time (us)\nconv,6.0625\n"})
    monkeypatch.setenv("LAYERBOOK_SCHEDULER", address)
    monkeypatch.setattr(remote, "PATIENCE_S", 1)
    result = cli("generate", traces, "-o", tmp_path / "docs")
    assert (result.exit_code, f"{address} cannot be reached" in result.stderr) == (2, True)
    assert tree(tmp_path / "docs") == before


def test_a_file_that_kills_its_workers_is_an_error():
    with local_cluster(1) as cluster, pytest.raises(SiteError, match="lost each worker"):
        list(remote.on_cluster(cluster.scheduler_address, os._exit, [1]))


def test_a_cluster_that_has_lost_all_workers_is_an_error(monkeypatch):
    monkeypatch.setattr(remote, "PATIENCE_S", 2)
    with local_cluster(0) as cluster, pytest.raises(SiteError, match="no workers left"):
        list(remote.on_cluster(cluster.scheduler_address, abs, [1]))
