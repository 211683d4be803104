"""What a phone shows, and what a finger can do."""

import pytest
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
# The tables in which a row's name or its main figure is missing, or does not lie wholly within the screen.
CUT_OFF = """() => [...document.querySelectorAll("table.lb-grid")].filter((table) => {
  const box = table.parentElement.getBoundingClientRect();
  const isWhole = (cell) => cell && cell.scrollWidth <= cell.clientWidth + 1
    && cell.getBoundingClientRect().left >= box.left - 1 && cell.getBoundingClientRect().right <= box.right + 1;
  const rows = [...table.tBodies[0].rows];
  return box.width && !rows.every((row) => [".lb-name", ".lb-main"].every((role) => isWhole(row.querySelector(role))));
}).map((table) => table.closest("lb-table, lb-find").getAttribute("name"))"""


def assert_rows_fit(page):
    """Each row's name and main figure show together."""
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize(
    ("pattern", "fragment"),
    [
        ("jobs/*slow_rank*", ""),
        ("runs/*kv_cache*", ""),
        ("runs/*resnet18*", ""),
        ("changes/*batch_1*", ""),
        ("find", "#q=conv"),
    ],
)
def test_rows_fit(demo, pattern, fragment):
    assert_rows_fit(demo(pattern, fragment, **PHONE))


@pytest.mark.parametrize("pattern", [".", "models/*minilm*"])
def test_rows_fit_with_their_verdicts(demo, pattern):
    page = demo(pattern, **PHONE)
    assert_rows_fit(page)
    edges = page.eval_on_selector_all(
        "td.lb-col-verdict", "(all) => all.map((one) => one.getBoundingClientRect().right)"
    )
    assert 0 < max(edges) <= 390


def test_rows_fit_and_a_rooflines_words_cover_nothing(demo):
    page = demo("runs/*inception*", **PHONE)
    assert_rows_fit(page)
    chart = page.locator("lb-chart[name=roofline]")
    expect(chart.locator(".role-mark text")).to_have_count(0)
    for words in ("V100 SXM2 at fp32", "whole run"):
        expect(chart.locator(".role-legend-label", has_text=words)).to_have_count(1)


@pytest.mark.parametrize("width", [390, 1280])
def test_a_findings_link_shows_its_row_with_the_header(demo, width):
    page = demo("runs/*inception*", "#layer-124", viewport={"width": width, "height": 800})
    table = page.locator("lb-table[name=layers]")
    for cell in (".lb-target .lb-name", ".lb-target .lb-main", "th.lb-main"):
        expect(table.locator(cell)).to_be_in_viewport(ratio=0.95)
    assert table.locator("th.lb-main").bounding_box()["y"] >= page.locator(".md-header").bounding_box()["height"] - 1
    expect(table.get_by_text("Scroll sideways")).to_be_attached()


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("pattern", ["runs/*slow_loader*", "runs/*no_cache*", "runs/*resnet18*"])
def test_a_runs_first_screen_has_its_budget_as_one_bar_and_a_prediction(demo, pattern, width):
    page = demo(pattern, viewport={"width": width, "height": 800})
    expect(page.locator(".lb-budget").first).to_be_in_viewport()
    expect(page.locator(".lb-bars").first).to_be_in_viewport()
    bar, parts = page.locator(".lb-budget").first.bounding_box(), page.locator(".lb-budget:not(.lb-phases) > span")
    assert bar["y"] + bar["height"] < 800
    assert sum(part.bounding_box()["width"] for part in parts.all()) == pytest.approx(bar["width"], abs=6)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_finger_zooms_and_leaves_no_tooltip(demo):
    page = demo("runs/*inception*", **PHONE)
    screen = page.context.new_cdp_session(page)
    for name in ("time", "roofline"):
        chart = page.locator(f"lb-chart[name={name}]")
        chart.evaluate("(chart) => chart.scrollIntoView({ block: 'center' })")
        area = chart.locator("svg").bounding_box()
        for kind, across in (("touchStart", 0.3), ("touchMove", 0.4), ("touchMove", 0.7), ("touchEnd", None)):
            points = [{"x": area["x"] + across * area["width"], "y": area["y"] + 100}] if across else []
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        expect(chart.get_by_text("Reset zoom")).to_be_visible()
        expect(page.locator("#vg-tooltip-element.visible")).to_have_count(0)
