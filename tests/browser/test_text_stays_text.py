import csv
import json

import pytest
from playwright.sync_api import expect

from helpers import build_project
from layerbook.report.addresses import run_folder, run_id

IMAGE = "<img src=x onerror=alert(1) class=injected>"
NAMES = [
    IMAGE,
    "</script><script>alert(1)</script>",
    '" onmouseover="alert(1)" class="injected',
    "[x](javascript:alert(1)) ![](x) **b** {: .injected }",
    "{{ 7*7 }} {% raw %} $unit @series",
    "') + warn('x') + ('",
    "=HYPERLINK(1)",
    "<!--layerbook-block-0--> <!-- layerbook: chart x of y -->",
    "__proto__",
    "constructor",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The names stand in every place that takes text: layers, types, shapes, headers, facts, file names and errors."""
    files = {f"traces/{IMAGE}.csv": f"name,time (us)\na,{IMAGE}\n"}
    for number, fact in enumerate(NAMES):
        for step, (batch, day) in enumerate(((1, 1), (1, 2), (2, 2))):
            rows = [
                {
                    "name": f"{name}",
                    "type": name,
                    "shape": name,
                    "module": f"{name}/m",
                    "time (us)": 100 + 900 * (step == place == 1),
                    "flops": 1e6,
                    "dram_bytes": 1e3,
                    fact: name,
                }
                for place, name in enumerate(NAMES)
            ]
            meta = dict.fromkeys(("model", "device", "variant", "framework", "commit", "notes"), fact)
            files[f"traces/{number}-{step}.json"] = json.dumps(rows)
            files[f"traces/{number}-{step}.json.meta.yml"] = json.dumps(
                meta | {"batch_size": batch, "date": f"2026-01-0{day}", "commit": f"{fact} {day}"}
            )
    return build_project(tmp_path_factory.mktemp("text"), files)


def assert_harmless(page):
    assert page.locator(".injected, main img, main [onmouseover], a[href^=javascript]").count() == 0


@pytest.mark.parametrize(
    "pattern", ["index.html", "models/*/index.html", "runs/[0589]-1-*/index.html", "changes/[08]-*/index.html"]
)
def test_no_page_runs_or_renders_a_name(visit, site, pattern):
    files = sorted(site.glob(pattern))
    assert files
    page = None
    for file in files:
        page = visit(file, unfolded=True, tab=page)
        assert_harmless(page)
        assert any(name in page.locator("main article").inner_text() for name in NAMES)


def test_names_stay_whole_in_the_table_and_its_tooltips_and_inert_in_its_csv(visit, site):
    page = visit(site / run_folder("0-0.json") / "index.html")
    table = page.locator("lb-table[name=layers]")
    expect(table.locator("td.lb-col-name")).to_have_text(NAMES)
    page.locator("lb-chart[name=time] .slots_marks path").first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text(IMAGE)
    assert_harmless(page)
    with page.expect_download() as download:
        table.get_by_text("Download as CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == [
            f"'{name}" if name[0] == "=" else name for name in NAMES
        ]


def test_both_searches_and_the_picker_show_names_as_text(visit, site):
    page = visit(site / "find/index.html", "#q=onerror")
    expect(page.locator("td.lb-col-name").first).to_be_visible()
    page.locator("input[name=query]").press_sequentially("onerror")
    expect(page.locator(".md-search-result__item").first).to_contain_text("onerror")
    assert_harmless(page)
    page = visit(site / "compare/index.html", f"#base={run_id('0-0.json')}&new={run_id('1-1.json')}")
    expect(page.locator(".lb-warning")).to_contain_text(IMAGE)
    assert_harmless(page)
