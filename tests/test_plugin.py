import html
import logging
import re
import shutil
import subprocess
import sys
import time

import markdown
import pytest
from mkdocs.exceptions import Abort

from helpers import MKDOCS, SAMPLES, TABLE, build_project, comes_to, free_address, tree, write
from layerbook import build as site_module
from layerbook.collection import parallel
from layerbook.plugin import frames, hooks
from layerbook.plugin.conversion import set_blocks_aside
from layerbook.report.addresses import run_folder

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


def test_the_scripts_that_workers_make_meanwhile_are_in_the_site(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERBOOK_JOBS", "2")
    monkeypatch.setattr(parallel, "_WORTH_A_WORKER", 1)
    monkeypatch.setattr(parallel, "_BATCH_COST", 1)
    site = build_project(tmp_path, {"traces/made.csv": TABLE, "traces/meanwhile.csv": TABLE}, strict=True)
    assert (site / "assets/layerbook/vega.js").read_text().endswith("(document.currentScript);\n")
    assert (site / "assets/layerbook/specs.js").read_text().startswith("document.currentScript.layerbook = ")
    assert parallel._kept_pool.get() is None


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


def test_with_section_indexes_every_model_is_listed(tmp_path):
    config = EXISTING % "{}" + "theme: {name: material, features: [navigation.indexes]}"
    titles = material_nav(build_project(tmp_path, DOCS | {"mkdocs.yml": config, "traces/a.csv": TABLE}, strict=True))
    assert titles[2:] == ["Performance", "Find a layer", "Compare runs", "Models", "a", "net", "Rules and columns"]


def test_the_default_theme_works_too(tmp_path):
    site = build_project(tmp_path, DOCS | {"mkdocs.yml": EXISTING % "{}"}, strict=True)
    assert "conv1" in next(site.glob("reports/runs/*/index.html")).read_text()


def test_the_reports_never_replace_a_page(tmp_path, caplog):
    with pytest.raises(Abort):
        build_project(tmp_path, DOCS)
    assert "would replace index.md" in caplog.text


@pytest.mark.parametrize("command", [["mkdocs", "serve", "-q"], ["layerbook", "serve", "traces"]])
def test_serve_follows_the_traces_folder(tmp_path, command):
    write(tmp_path, {"mkdocs.yml": MKDOCS, "docs/.keep": "", "traces/first.csv": TABLE})
    address = free_address()
    with subprocess.Popen([sys.executable, "-m", *command, "-a", address], cwd=tmp_path) as server:
        try:
            assert comes_to(address, lambda page: "400 µs" in page)
            write(tmp_path, {"traces/new/added-net.csv": TABLE})
            assert comes_to(address, lambda page: "added-net" in page)
            write(tmp_path, {"traces/first.csv": TABLE + "fc,Gemm,77\n"})
            assert comes_to(address, lambda page: "477 µs" in page)
            (tmp_path / "traces/new/added-net.csv").unlink()
            assert comes_to(address, lambda page: "added-net" not in page)
            shutil.rmtree(tmp_path / "traces")
            time.sleep(1.5)  # long enough for a watcher to see that it is gone
            write(tmp_path, {"traces/anew.csv": TABLE})
            assert comes_to(address, lambda page: "anew" in page)
        finally:
            server.terminate()


def test_serving_one_file_follows_its_facts(tmp_path):
    address = free_address()
    command = [sys.executable, "-m", "layerbook", "serve", "net.csv", "-a", address]
    with subprocess.Popen(command, cwd=write(tmp_path, {"net.csv": TABLE})) as server:
        try:
            assert comes_to(address, lambda page: "400 µs" in page)
            write(tmp_path, {".meta.yml": "model: Named"})
            assert comes_to(address, lambda page: "Named" in page)
            write(tmp_path, {"net.csv.meta.yml": "modle: Renamed"})
            assert comes_to(address, lambda page: "did you mean" in page, f"{run_folder('net.csv')}/index.html")
        finally:
            server.terminate()


def test_one_block_of_a_template_can_be_overridden(tmp_path):
    files = DOCS | {"mkdocs.yml": EXISTING % "{templates: own}", "own/.keep": ""}
    page = build_project(tmp_path, files) / "reports" / run_folder("net.csv") / "index.html"
    assert "About this trace" in page.read_text()
    override = (
        '{% extends "layerbook/run.md.j2" %}{% block about %}Ask [us](../../../guide.md) of {{ model }}.{% endblock %}'
    )
    build_project(tmp_path, files | {"own/run.md.j2": override}, strict=True)
    assert 'Ask <a href="../../../guide/">us</a> of net.' in page.read_text()
    assert ("About this trace" in page.read_text(), "conv1" in page.read_text()) == (False, True)


def test_a_misspelt_override_is_named(tmp_path, caplog):
    files = {"own/run.md.j2": '{% extends "layerbook/run.md.j2" %}{% block abuot %}{% endblock %}', "own/model.md": ""}
    build_project(tmp_path, DOCS | files | {"mkdocs.yml": EXISTING % "{templates: own}"})
    assert "run.md.j2 has no block `abuot`" in caplog.text
    assert "did you mean model.md.j2?" in caplog.text


def test_a_broken_template_is_named(tmp_path, caplog):
    with pytest.raises(Abort):
        build_project(tmp_path, DOCS | {"mkdocs.yml": EXISTING % "{templates: own}", "own/run.md.j2": "\n{% if %}"})
    assert "run.md.j2, line 2" in caplog.text


@pytest.mark.parametrize(
    ("request_", "advice"),
    [
        ("chart pie of net.csv", "it has time, "),
        ("table layers of ../x.csv", "no run of this site"),
        ("time", "must read"),
    ],
)
def test_a_wrong_embed_says_what_is_possible(tmp_path, caplog, request_, advice):
    build_project(tmp_path, DOCS | {"mkdocs.yml": EXISTING % "{}", "docs/guide.md": f"<!-- layerbook: {request_} -->"})
    assert re.search(f"guide.md: .*{advice}", caplog.text)


def test_setting_html_aside_changes_no_page():
    def squeezed(text):
        return re.sub(r"\s+", "", text)

    for name, content in site_module.build_site(SAMPLES).files.items():
        if name.endswith(".md"):
            text = content.decode().split("---\n", 2)[2]
            rest, blocks = set_blocks_aside(text)
            page = markdown.markdown(rest, extensions=["tables"])
            for number, block in enumerate(blocks):
                page = page.replace(f"<!--layerbook-block-{number}-->", block)
            assert squeezed(page) == squeezed(markdown.markdown(text, extensions=["tables"]))


@pytest.mark.parametrize(
    ("settings", "is_shared"),
    [
        ("theme: material", True),
        (
            "theme: {name: material, features: [navigation.tabs, navigation.path, navigation.footer, toc.integrate]}",
            True,
        ),
        ("theme: material\nsite_url: https://example.org/a/\nuse_directory_urls: false", True),
        (
            "theme: material\nextra: {analytics: {feedback: {ratings: [{icon: material/star, note: '{url}'}]}}}",
            False,
        ),
    ],
)
def test_sharing_materials_frame_changes_no_byte(tmp_path, monkeypatch, settings, is_shared):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")
    files = DOCS | {"mkdocs.yml": EXISTING % "{}" + settings, "traces/.meta.yml": "path_pattern: '{model}/{device}'"}
    files |= {f"traces/{model}/{device}.csv": TABLE for model in ("a&b", "c") for device in ("T4", "L4", "<b>", "A10")}
    filled, fill = [], frames._filled
    monkeypatch.setattr(
        frames, "_filled", lambda frame, page: filled.append(page.meta.get("template")) or fill(frame, page)
    )
    shared = tree(build_project(tmp_path, files))
    assert sum(map(bool, filled)) == (6 if is_shared else 0)  # all but the first run of each model
    monkeypatch.setattr(hooks, "can_share_frames", lambda _: False)
    assert tree(build_project(tmp_path, files)) == shared


def test_a_site_near_the_limit_of_github_pages_warns(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(site_module, "NEAR_PAGES_LIMIT_BYTES", 1000)
    build_project(tmp_path, {"traces/net.csv": TABLE})
    assert "GitHub Pages serves 1 GB at most" in caplog.text


def test_every_link_of_the_demo_leads_to_a_file(demo_site):
    pages = [page for page in demo_site.rglob("*.html") if page.name != "404.html"]
    links = {
        (page.parent, link)
        for page in pages
        for link in re.findall(r' (?:href|src)="([^"#:]+)[#"]', html.unescape(page.read_text()))
    }
    assert len(links) > 100
    assert [link for folder, link in links if not (folder / link).exists()] == []
