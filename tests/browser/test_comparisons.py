import re

import pytest
from playwright.sync_api import expect

from helpers import build_project, layers_csv
from layerbook.report.addresses import model_folder, run_id


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    files = {
        f"sweep/{device}/{batch}.csv": layers_csv(scale * factor)
        for device, factor in (("T4", 2), ("V100 SXM2", 1))
        for batch, scale in ((1, 1), (2, 1), (4, 2))
    }
    files |= {"sweep/.meta.yml": "model: swept\npath_pattern: '{device}/{batch_size}'"}
    files |= {
        "log/2026-01-01.csv": layers_csv(),
        "log/2026-01-02.csv": layers_csv(conv3=3000),
        "log/2026-01-03.csv": layers_csv(conv3=3000),
    }
    files |= {"log/.meta.yml": "model: logged\ndevice: T4\nbatch_size: 1\npath_pattern: '{date}'"}
    return build_project(
        tmp_path_factory.mktemp("comparisons"), {f"traces/{path}": text for path, text in files.items()}, strict=True
    )


def test_a_sweep_has_a_line_for_each_device_and_says_where_it_levels_off(visit, site):
    page = visit(site / model_folder("swept") / "index.html")
    for chart in ("latency", "throughput"):
        expect(page.locator(f"lb-chart[name={chart}] .role-mark.mark-line path")).to_have_count(2)
    expect(page.locator("td.lb-col-level")).to_have_text(["batch 2", "batch 2"])
    expect(page.locator("td.lb-col-best")).to_have_text(["152", "303"])  # 2 inputs in 13.2 ms and in 6.6 ms
    page.locator("lb-chart[name=latency] .role-mark.mark-symbol path").first.click()
    expect(page).to_have_url(re.compile(run_id("sweep/T4/1.csv")))


def test_a_history_leads_to_the_layer_that_changed(visit, site):
    page = visit(site / model_folder("logged") / "index.html")
    expect(page.locator("lb-chart[name=history-1] .role-mark.mark-line path")).to_have_count(3)
    expect(page.locator("td.lb-col-verdict")).to_have_text(["unchanged", "regressed", "–"])
    page.get_by_role("link", name="regressed").click()
    expect(page.locator(".lb-verdict")).to_contain_text("from 6.6 ms to 8.6 ms (+30.3%)")
    expect(page.locator("lb-chart[name=waterfall] .role-mark.mark-text text")).to_have_text(["+2 ms", "+2 ms"])
    page.locator("lb-table[name=explaining]").get_by_text("conv3").click()
    expect(page.locator("tr.lb-target")).to_contain_text("3 ms")


def test_the_picker_joins_two_runs_at_an_address_that_can_be_shared(visit, site):
    page = visit(site / "compare/index.html")
    page.get_by_label("Base").select_option(run_id("log/2026-01-02.csv"))
    page.get_by_label("New").select_option(run_id("sweep/V100 SXM2/1.csv"))
    expect(page.locator("lb-table[name=layers][ready]")).to_be_visible()
    shared = visit(page.url)
    expect(shared.locator("lb-table[name=layers] tbody tr").first).to_have_text(re.compile("conv3both3 ms1 ms−2 ms"))
    expect(shared.locator("lb-picker code")).to_have_text(
        "layerbook compare log/2026-01-02.csv 'sweep/V100 SXM2/1.csv'"
    )
    expect(shared.locator(".lb-warning")).to_have_text("Device differs: T4 against V100 SXM2.")


def test_the_picker_says_when_a_run_is_gone(visit, site):
    expect(
        visit(site / "compare/index.html", "#base=gone&new=gone").get_by_text("no longer has that run")
    ).to_be_visible()


def test_the_overview_sets_models_against_devices_and_lists_changes(visit, site):
    page = visit(site / "index.html")
    devices = page.locator("lb-table[name=devices]")
    devices.get_by_label("Batch size").first.select_option(label="1")
    expect(devices.locator("tbody tr")).to_have_text(
        ["logged1sum of layers8.6 ms–", "swept1sum of layers13.2 ms6.6 ms"]
    )
    expect(page.locator("lb-table[name=changes] td.lb-col-verdict")).to_have_text(["unchanged", "regressed"])


def test_the_overview_puts_whole_runs_on_one_roofline(demo):
    chart = demo(".").locator("lb-chart[name=roofline]")
    assert chart.locator(".role-mark.mark-symbol path").count() >= 3
    expect(chart.locator(".role-mark.mark-line path")).to_have_count(1)  # only the V100's peaks are known


def test_a_lasting_change_is_a_band_that_leads_to_its_comparison(visit, tmp_path):
    files = {f"traces/c{n}.csv": layers_csv(conv3=3000 if n > 3 else 1000) for n in range(8)}
    site = build_project(tmp_path, files | {"traces/.meta.yml": "model: net\npath_pattern: '{commit}'"})
    page = visit(next(site.glob("models/net-*/index.html")))
    chart = page.locator("lb-chart[name=history-1]")
    expect(chart).to_contain_text("+30.3%")
    chart.locator(".mark-rect.role-mark path").click(position={"x": 20, "y": 5})
    expect(page.locator(".lb-verdict")).to_contain_text("conv3")
