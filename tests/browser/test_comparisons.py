import re

import pytest
from playwright.sync_api import expect

from helpers import build_project, layers_csv
from layerbook.report.addresses import model_folder, run_id
from simulation import Machine, generating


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


def test_the_picker_gives_each_part_of_two_jobs_once_and_names_their_folders(demo):
    page = demo("compare")
    jobs = page.locator("#lb-base optgroup[label='CNN on two ranks'] option:not([hidden])")
    for side, job in zip(("Base", "New"), jobs.all(), strict=True):
        page.get_by_label(side).select_option(job.get_attribute("value"))
    expect(page.locator("lb-table[name=families] tbody tr", has_text="communication")).to_have_count(1)
    expect(page.locator("lb-picker code")).not_to_contain_text(".json")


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
    expect(shared.locator(".lb-warning")).to_have_text(
        "Model differs: logged against swept. Device differs: T4 against V100 SXM2."
    )


def test_the_picker_says_when_a_run_is_gone(visit, site):
    expect(
        visit(site / "compare/index.html", "#base=gone&new=gone").get_by_text("no longer has that run")
    ).to_be_visible()


def test_the_overview_sets_models_against_devices_and_lists_changes(visit, site):
    page = visit(site / "index.html")
    devices = page.locator("lb-table[name=devices]")
    devices.get_by_label("Batch size").first.select_option(label="1")
    expect(devices.locator("tbody tr")).to_have_text(
        ["logged1sum of layers–8.6 ms", "swept1sum of layers6.6 ms13.2 ms"]
    )
    expect(devices.locator("td.lb-best")).to_have_text(["6.6 ms"])
    expect(page.locator("lb-table[name=changes] td.lb-col-verdict")).to_have_text(["unchanged", "regressed"])


def test_a_lasting_change_is_a_band_that_leads_to_its_comparison(visit, tmp_path):
    files = {f"traces/c{n}.csv": layers_csv(conv3=3000 if n > 3 else 1000) for n in range(8)}
    site = build_project(tmp_path, files | {"traces/.meta.yml": "model: net\npath_pattern: '{commit}'"})
    page = visit(next(site.glob("models/net-*/index.html")))
    chart = page.locator("lb-chart[name=history-1]")
    expect(chart).to_contain_text("+30.3%")
    chart.locator(".mark-rect.role-mark path").click(position={"x": 20, "y": 5})
    expect(page.locator(".lb-verdict")).to_contain_text("conv3")


def test_a_models_page_opens_with_its_best_device_and_batch(visit, site):
    page = visit(site / model_folder("swept") / "index.html", viewport={"width": 390, "height": 800})
    expect(page.locator(".lb-tiles strong")).to_have_text(["V100 SXM2", "6.6 ms", "303"])
    expect(page.locator("lb-chart[name=devices] .role-mark.mark-text text")).to_have_text(["6.6 ms", "13.2 ms"])
    expect(page.locator("lb-chart[name=devices]")).to_be_in_viewport()


def test_a_layer_that_a_faster_machine_hides_shows_its_own_change(visit, tmp_path):
    files = {"a.csv": layers_csv(), "b.csv": layers_csv(0.6, conv3=1780), "b.csv.meta.yml": "baseline: a.csv"}
    site = build_project(tmp_path, {f"traces/{name}": text for name, text in files.items()})
    page = visit(next(site.glob("changes/*/index.html")))
    expect(page.locator(".lb-verdict")).to_contain_text("“conv3” is slower, at 1.78x")
    # 0.78 × 600 µs of its own, and 0.4 × 6.6 ms less for all.
    bars = page.locator("lb-chart[name=waterfall] .role-mark.mark-text text")
    expect(bars).to_have_text(["+468 µs", "−2.64 ms", "−2.17 ms"])
    row = page.locator("lb-table[name=explaining] tbody tr")
    expect(row.locator(".lb-col-beyond_shift_pct")).to_have_text("+78%")
    row.get_by_role("link", name="1 ms").click()
    expect(page.locator("h1")).to_have_text(re.compile("^a"))
    expect(page.locator("tr.lb-target")).to_contain_text("conv3")


def test_the_picker_shows_all_that_adds_up_to_the_change(visit, tmp_path):
    def trace(load_us, kernel_us):
        machine = Machine()
        machine.steps(4, lambda _: (machine.load(load_us), machine.op("aten::mm", 10, kernel_us), machine.item()))
        return machine.trace()

    site = build_project(tmp_path, {"traces/a.json": trace(600, 100), "traces/b.json": trace(100, 180)})
    page = visit(site / "compare/index.html", f"#base={run_id('a.json')}&new={run_id('b.json')}")
    expect(page.locator(".lb-tiles > div").last).to_contain_text("−420 µs")
    bars = page.locator("lb-chart .role-mark.mark-text text")
    expect(bars).to_have_text(["−500 µs", "+80 µs", "−420 µs"])
    expect(page.locator("lb-table[name=budget] tbody tr").first).to_have_text("Data loading600 µs100 µs−500 µs")


def test_the_picker_warns_of_training_against_inference_and_of_unknown_devices(demo, demo_site):
    def warning(base, new):
        return demo("compare", f"#base={run_id(base)}&new={run_id(new)}").locator(".lb-warning")

    training, inference = (f"recorded/pytorch/{name}.json.gz" for name in ("resnet18_training", "distilbert_inference"))
    expect(warning(training, inference)).to_contain_text("The base is of training, and the new run of inference.")
    unplaced = (f"mlmodelscope/{name}.txt" for name in ("resnet101_mxnet_b1", "densenet121_mxnet_b32"))
    expect(warning(*unplaced)).to_contain_text("do not name their device")


def test_a_run_that_fails_to_load_leaves_no_figures(browser, tmp_path):
    site = build_project(tmp_path, {f"traces/{name}.csv": layers_csv() for name in "abc"})
    (site / f"runs/{run_id('c.csv')}/data.js").unlink()
    with browser.new_page() as page:
        page.goto(f"{(site / 'compare/index.html').as_uri()}#base={run_id('a.csv')}&new={run_id('b.csv')}")
        expect(page.locator(".lb-tiles")).to_be_visible()
        page.locator("#lb-new").select_option(run_id("c.csv"))
        expect(page.locator(".lb-warning")).to_contain_text("Could not load")
        expect(page.locator(".lb-tiles")).to_have_count(0)


def test_the_picker_holds_each_kind_of_step_against_its_namesake(visit, tmp_path):
    """Prefill takes most of one recording, and decode most of the other. Their steps of decode are the same."""
    files = {"traces/a.json": generating(8).trace(), "traces/b.json": generating(8, prefill_factor=4000).trace()}
    site = build_project(tmp_path, files)
    page = visit(site / "compare/index.html", f"#base={run_id('a.json')}&new={run_id('b.json')}")
    expect(page.get_by_label("Steps")).to_have_value("decode")
    expect(page.locator(".lb-tiles strong").last).to_have_text("0%")
    page.get_by_label("Steps").select_option("prefill")
    expect(page.locator(".lb-tiles > div").last).to_contain_text("+20 ms")  # 3,999 × 5 µs
    expect(page.locator("lb-table[name=layers] tbody tr").first).to_contain_text("embedding")
