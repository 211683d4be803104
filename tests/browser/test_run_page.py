import csv
import re

import pytest
from playwright.sync_api import expect

from helpers import ROOT, build_project
from layerbook.model.units import human
from simulation import Machine

INCEPTION = "runs/*inception*"
LAYERS = "lb-table[name=layers]"


def saved(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path()


@pytest.mark.parametrize(("width", "scheme"), [(1400, "light"), (390, "dark")])
def test_charts_draw_marks_and_fit_the_screen(demo, width, scheme):
    page = demo(INCEPTION, viewport={"width": width, "height": 800}, color_scheme=scheme)
    for chart in page.locator("lb-chart:visible").all():
        assert chart.locator("svg .role-mark path").count() > 0
    assert page.locator("lb-chart[name=time] .layer_0_marks path").count() == 175
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.locator("lb-chart[name=roofline] .mark-line path")).to_have_count(1)  # its device is known


def test_a_bar_has_a_tooltip_and_leads_to_its_row(demo):
    page = demo(INCEPTION)
    bar = page.locator("lb-chart[name=time] .slots_marks path").nth(127)
    bar.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text("Mixed_4f/Branch_1")
    bar.click()
    expect(page.locator(".lb-target td").first).to_have_text("128")
    expect(page.locator(".lb-target")).to_be_in_viewport()


def test_a_chart_zooms_by_dragging_and_downloads_as_svg_and_png(demo):
    page = demo(INCEPTION)
    chart = page.locator("lb-chart[name=time]")
    slots = chart.locator(".slots_marks path")
    slots.nth(20).hover()
    page.mouse.down()
    slots.nth(30).hover()
    slots.nth(40).hover()
    page.mouse.up()
    expect(page.get_by_text("Reset zoom")).to_be_visible()
    assert 19 <= slots.count() <= 21
    page.get_by_text("Reset zoom").click()
    expect(slots).to_have_count(175)
    assert "Time per layer" in saved(page, chart.get_by_text("SVG")).read_text()
    assert saved(page, chart.get_by_text("PNG")).read_bytes().startswith(b"\x89PNG")


def test_a_link_to_a_row_opens_its_page_of_the_table(demo):
    page = demo(INCEPTION, "#layer-174")
    expect(page.locator(".lb-target")).to_contain_text("Softmax")
    expect(page.locator(".lb-target")).to_be_in_viewport()


def test_the_table_sorts_as_numbers_filters_toggles_and_downloads(demo):
    page = demo(INCEPTION)
    table = page.locator(LAYERS)
    table.locator("th").get_by_text("Time", exact=True).click()
    expect(table.locator("td.lb-col-duration_us").first).to_have_text("4.49 ms")
    table.get_by_placeholder("Search").fill("mixed_4f concat")
    expect(table.locator(".dt-info")).to_have_text(re.compile(r"of 1 layers \(of 175"))
    table.get_by_placeholder("Search").fill("MaxPool")
    expect(table.locator("tbody tr")).to_have_count(13)
    table.get_by_text("Columns", exact=True).click()
    table.get_by_label("Family", exact=True).uncheck()
    expect(table.locator("td.lb-col-family")).to_have_count(0)
    table.get_by_text("Columns", exact=True).click()
    with saved(page, table.get_by_text("Download as CSV: 13 rows, all columns")).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["index"], rows[0]["duration_us"]) == (13, "5", "882.67")


def test_the_slowest_layers_need_no_javascript(demo):
    rows = demo(INCEPTION, java_script_enabled=False).locator("lb-table[name=slowest] tbody tr")
    assert rows.count() == 15
    assert "4.49 ms" in rows.first.inner_text()


def test_the_browser_writes_numbers_as_python_does(browser):
    values = [0, 0.004, 0.125, 1.005, 2.5, 12.25, 999.4, 999.5, -1234.5, 53350, 7.2e9, 3e19, None]
    units = ["us", "change_us", "bytes", "flops", "gflops", "pct", "change_pct", "ratio", "count", "intensity", "flag"]
    cases = [[value, unit] for value in values for unit in units if value != 3e19 or unit == "flops"]
    script = (ROOT / "templates/assets/js/format.js").read_text()
    with browser.new_page() as page:
        prelude = "const range = (n) => [...Array(n).keys()];"
        written = page.evaluate(f"(cases) => {{ {prelude} {script}; return cases.map((c) => human(...c)); }}", cases)
    assert written == [human(*case) for case in cases]


def test_a_finding_leads_to_its_layers_and_its_rule(demo):
    page = demo(INCEPTION)
    page.locator(".lb-doubts").get_by_text("all 5").click()
    expect(page.locator(f"{LAYERS} td.lb-col-index")).to_have_text(["3", "5", "10", "12", "30"])
    expect(page.locator(f"{LAYERS} td.lb-col-bound")).to_have_text(["suspect"] * 5)
    page.get_by_text("undercounted-dram", exact=True).click()
    expect(page.locator("#undercounted-dram")).to_be_in_viewport()


def test_the_roofline_has_no_roof_for_an_unknown_device(demo):
    page = demo("runs/*distilbert*")
    expect(page.locator("lb-chart[name=roofline] .mark-line path")).to_have_count(0)
    expect(page.get_by_text("There is no roof")).to_be_visible()


def test_points_that_cover_each_other_are_one_and_lead_to_their_rows(visit, tmp_path):
    rows = ["a,Conv,10,1e9,1e6", "b,Conv,10,1e9,1e6", "c,Conv,1,1e5,1e5"]
    site = build_project(tmp_path, {"traces/net.csv": "\n".join(["name,type,time (us),flops,dram_bytes", *rows, ""])})
    page = visit(next(site.glob("runs/*/index.html")))
    points = page.locator("lb-chart[name=roofline] .role-mark.mark-symbol").first.locator("path")
    expect(points).to_have_count(2)
    points.first.click(position={"x": 3, "y": 12})
    expect(points).to_have_count(1)
    points.first.click(position={"x": 3, "y": 12})
    expect(page.locator(f"{LAYERS} td.lb-col-name")).to_have_text(["a", "b"])


def test_a_kernel_leads_to_its_layers(visit, tmp_path):
    machine = Machine()
    work = (("aten::mm", "gemm"), ("aten::relu", "clamp"), ("aten::addmm", "gemm"))
    machine.steps(3, lambda _: [machine.op(name, 10, 50, kernel=kernel) for name, kernel in work])
    page = visit(next(build_project(tmp_path, {"traces/net.json": machine.trace()}).glob("runs/*/index.html")))
    page.locator("summary", has_text="gemm leads").last.click()
    page.locator("lb-table[name=kernels]").get_by_role("link", name="gemm").click()
    expect(page.locator(f"{LAYERS} td.lb-col-name")).to_have_text(["aten::mm", "aten::addmm"])
