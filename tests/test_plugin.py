import logging
import re
import socket
import subprocess
import sys
import time
import urllib.request

import pytest
from mkdocs.exceptions import Abort

from helpers import MKDOCS, TABLE, build_project, write

EXISTING = "site_name: Mine\nplugins: [search, {layerbook: %s}]\n"
DOCS = {"docs/index.md": "# Home", "docs/guide.md": "# Guide", "traces/net.csv": TABLE}


def material_nav(site):
    sidebar = (site / "index.html").read_text().partition("md-sidebar--primary")[2].partition("md-content")[0]
    return list(dict.fromkeys(re.findall(r'class="md-ellipsis">\s*([^<]*?)\s*<', sidebar)))


def test_nothing_generated_lands_among_the_sources(tmp_path):
    build_project(tmp_path, {"traces/net.csv": TABLE}, strict=True)
    sources = {
        path.name for path in tmp_path.rglob("*") if path.is_file() and "site" not in path.relative_to(tmp_path).parts
    }
    assert sources == {"mkdocs.yml", ".keep", "net.csv"}


def test_a_bad_file_warns_and_fails_a_strict_build(tmp_path, caplog):
    files = {"traces/net.csv": TABLE, "traces/bad.csv": "name,time\nconv,1\n"}
    with caplog.at_level(logging.WARNING):
        assert list(build_project(tmp_path, files).glob("runs/net-csv-*/index.html"))
    assert "bad.csv, line 1: the column `time` names no unit" in caplog.text
    with pytest.raises(Abort):
        build_project(tmp_path, files, strict=True)


def test_an_existing_site_keeps_its_pages_and_navigation(tmp_path):
    site = build_project(tmp_path, DOCS | {"mkdocs.yml": EXISTING % "{}" + "theme: material"}, strict=True)
    assert material_nav(site)[:4] == ["Home", "Guide", "Performance", "Overview"]
    assert (site / "guide/index.html").is_file()
    assert (site / "reports/index.html").is_file()
    assert "layerbook.js" not in (site / "index.html").read_text()


def test_the_reports_stand_where_the_navigation_lists_them(tmp_path):
    config = (
        EXISTING % "{section: perf/models}"
        + "theme: material\nnav: [index.md, {Speed: perf/models/index.md}, guide.md]"
    )
    titles = material_nav(build_project(tmp_path, DOCS | {"mkdocs.yml": config}, strict=True))
    assert (titles[:3], titles[-1]) == (["Home", "Speed", "Overview"], "Guide")


def test_the_default_theme_works_too(tmp_path):
    site = build_project(tmp_path, DOCS | {"mkdocs.yml": EXISTING % "{}"}, strict=True)
    assert "conv1" in next(site.glob("reports/runs/*/index.html")).read_text()


def test_the_reports_never_replace_a_page(tmp_path, caplog):
    with pytest.raises(Abort):
        build_project(tmp_path, DOCS)
    assert "would replace index.md" in caplog.text


def test_serve_follows_the_traces_folder(tmp_path):
    write(tmp_path, {"mkdocs.yml": MKDOCS, "docs/.keep": "", "traces/first.csv": TABLE})
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def overview_comes_to(wanted):
        for _ in range(600):
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/") as reply:
                    if wanted(reply.read().decode()):
                        return True
            except OSError:
                pass
            time.sleep(0.1)
        return False

    with subprocess.Popen([sys.executable, "-m", "mkdocs", "serve", "-q", "-a", address], cwd=tmp_path) as server:
        try:
            assert overview_comes_to(lambda html: "400 µs" in html)
            write(tmp_path, {"traces/new/added-net.csv": TABLE})
            assert overview_comes_to(lambda html: "added-net" in html)
            write(tmp_path, {"traces/first.csv": TABLE + "fc,Gemm,77\n"})
            assert overview_comes_to(lambda html: "477 µs" in html)
            (tmp_path / "traces/new/added-net.csv").unlink()
            assert overview_comes_to(lambda html: "added-net" not in html)
        finally:
            server.terminate()
