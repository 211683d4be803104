import pytest
from playwright.sync_api import expect

from helpers import TABLE, build_project, layers_csv


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    times = {"A100/x": 111, "A100/y": 1, "K80/x": 13, "T4/x": 89, "T4/y": 2}
    files = {f"traces/{path}.csv": f"name,type,time (us)\nc,Conv,{time}\n" for path, time in times.items()}
    meta = "path_pattern: '{device}/{model}'\nbatch_size: 1"
    return build_project(tmp_path_factory.mktemp("overview"), files | {"traces/.meta.yml": meta})


def test_a_sort_sorts_warns_of_unlike_runs_and_outlasts_back(visit, site):
    page = visit(site / "index.html")
    table = page.locator("lb-table[name=runs]")
    table.locator("th").get_by_text("Time", exact=True).click()
    expect(table.locator("td.lb-col-time_us")).to_have_text(["1 µs", "2 µs", "13 µs", "89 µs", "111 µs"])
    expect(table.locator(".lb-unlike")).to_contain_text("These rows differ in device")
    table.locator("select[aria-label=Device]").select_option(label="T4")
    expect(table.locator(".lb-unlike")).to_be_hidden()
    table.locator("td.lb-col-run a").first.click()
    page.wait_for_url("**/runs/**")
    page.go_back()
    expect(table.locator(".dt-container td.lb-col-time_us")).to_have_text(["2 µs", "89 µs"])
    expect(table.locator("select[aria-label=Device] option:checked")).to_have_text("T4")
    expect(page.locator("lb-chart[name=mix] .role-mark path")).to_have_count(2)


def test_what_is_unknown_sorts_last(visit, site):
    table = visit(site / "index.html").locator("lb-table[name=devices]")
    for _ in ("rising", "falling"):
        table.locator("th").get_by_text("K80").click()
        expect(table.locator("td.lb-col-model")).to_have_text(["x", "y"])


@pytest.mark.parametrize("width", [390, 1280])
def test_the_overview_opens_with_what_regressed_and_a_row_for_each_model(visit, tmp_path, width):
    days = {"2026-01-01": layers_csv(), "2026-01-02": layers_csv(1.2), "2026-01-03": layers_csv(1.2, conv3=3000)}
    files = {f"traces/net/{day}.csv": text for day, text in days.items()} | {"traces/other.csv": layers_csv()}
    site = build_project(tmp_path, files | {"traces/net/.meta.yml": "model: net\npath_pattern: '{date}'"})
    page = visit(site / "index.html", viewport={"width": width, "height": 800})
    expect(page.locator(".lb-regressions")).to_contain_text("regressed, +30.3%: “conv3” is slower, at 3x")
    rows = page.locator("lb-table[name=models] tbody tr")
    expect(rows.locator(".lb-col-time_us")).to_have_text(["10.3 ms", "6.6 ms"])  # 1.2 × 8.6 ms
    expect(rows.first.locator(".lb-col-trend")).to_have_text("regressed +30.3% ▁▃▇")
    expect(rows.first.locator(".lb-col-finding")).to_contain_text("“conv3” (Conv) alone takes 3.6 ms")
    expect(rows.last).to_be_in_viewport()
    causes = page.locator("lb-table[name=changes] td.lb-col-cause")
    expect(causes).to_have_text(["“conv3” is slower, at 3x", "all layers alike, by 1.2x"])
    expect(page.get_by_text("too noisy to judge; it may be the machine")).to_have_count(1)


@pytest.mark.parametrize(
    ("words", "shown"),
    [("largest predicted saving", ".lb-budget"), ("late rank", ".lb-late"), ("largest change", ".lb-verdict")],
)
def test_the_demo_leads_to_its_best_pages(demo, words, shown):
    page = demo(".")
    page.get_by_role("link", name=words).click()
    expect(page.locator(shown).first).to_be_in_viewport()


def test_the_demos_charts_have_whole_runs_on_one_roofline_and_labels_that_stay_apart(demo):
    page = demo(".", viewport={"width": 390, "height": 800})
    chart = page.locator("lb-chart[name=roofline]")
    assert chart.locator(".role-mark.mark-symbol path").count() >= 3
    expect(chart.locator(".role-mark.mark-line path")).to_have_count(2)  # only the V100's and H100's peaks are known
    labels = page.locator("lb-chart[name=mix] .role-axis-label text").all_text_contents()
    assert len(labels) == len(set(labels))
    assert [any(f"batch {size} " in label for label in labels) for size in (2, 16, 32)] == [True] * 3


def test_sorting_many_models_by_time_warns_of_unlike_runs(visit, tmp_path):
    files = {f"traces/{('T4', 'K80')[n % 2]}/net{n}.csv": TABLE for n in range(51)}
    site = build_project(tmp_path, files | {"traces/.meta.yml": "path_pattern: '{device}/{model}'"})
    table = visit(site / "index.html").locator("lb-table[name=models]")
    table.locator("th").get_by_text("Latest time").click()
    expect(table.locator(".lb-unlike")).to_contain_text("These rows differ in device")
