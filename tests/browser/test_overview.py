from playwright.sync_api import expect

from helpers import build_project


def test_sorting_by_time_keeps_devices_apart_and_filters_drive_the_mix(visit, tmp_path):
    times = {"A100/x": 4, "A100/y": 1, "T4/x": 3, "T4/y": 2}
    files = {f"traces/{path}.csv": f"name,type,time (us)\nc,Conv,{time}\n" for path, time in times.items()}
    site = build_project(tmp_path, files | {"traces/.meta.yml": "path_pattern: '{device}/{model}'"})
    page = visit(site / "index.html")
    table = page.locator("lb-table[name=runs]")
    table.locator("th").get_by_text("Time", exact=True).click()
    expect(table.locator("td.lb-col-time_us")).to_have_text(["3 µs", "2 µs", "4 µs", "1 µs"])
    table.locator("select[aria-label=Device]").select_option(label="T4")
    expect(page.locator("lb-chart[name=mix] .role-mark path")).to_have_count(2)
