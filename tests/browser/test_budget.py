PAGE = "runs/*slow_loader*"
STRIP = "lb-chart[name=typical-step]"


def test_a_finding_shows_its_place_in_the_step(demo):
    page = demo(PAGE)
    page.locator("#fix-loader-workers").get_by_text("show in the step").click()
    page.get_by_text("Picked out: the finding data-loading").wait_for()
    assert page.locator(f"{STRIP} .mark-rect path[opacity='1']").count() == 2  # in the budget's lane and the host's
    page.wait_for_function(f"document.querySelector('{STRIP}').getBoundingClientRect().top < innerHeight / 2")


def test_the_critical_path_is_listed_and_marked_in_the_step(demo):
    page = demo(PAGE, "#critical-path")
    assert "Data loading" in page.locator("lb-table[name=critical-path] tbody tr").first.inner_text()
    assert page.locator(f"{STRIP} .critical_marks line").count() == 1  # one thread, with no wait


def test_the_strip_zooms_and_leads_to_layers(demo):
    page = demo(PAGE)
    strip = page.locator(STRIP)
    strip.scroll_into_view_if_needed()
    boxes = strip.locator(".boxes_marks path")
    whole, area = boxes.count(), strip.locator("svg").bounding_box()
    page.mouse.move(area["x"] + 0.70 * area["width"], area["y"] + 15)
    page.mouse.down()
    page.mouse.move(area["x"] + 0.85 * area["width"], area["y"] + 15, steps=4)
    page.mouse.up()
    strip.get_by_text("Reset zoom").wait_for()
    assert 0 < boxes.count() < whole
    areas = boxes.evaluate_all("(all) => all.map((box) => box.getBoundingClientRect())")
    lowest = max(area["y"] for area in areas)
    in_host_lane = [place for place, area in enumerate(areas) if area["y"] == lowest]
    boxes.nth(max(in_host_lane[1:-1], key=lambda place: areas[place]["width"])).click()
    page.locator(".lb-target").wait_for()
    assert "#layer-" in page.url


def test_a_fixs_code_is_copied_as_it_stands(demo):
    page = demo("runs/composed*", "#fix-tf32", permissions=["clipboard-read", "clipboard-write"])
    page.locator("#fix-tf32").get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    lines = page.evaluate("navigator.clipboard.readText()").splitlines()
    assert lines == ['torch.set_float32_matmul_precision("high")', "torch.backends.cudnn.allow_tf32 = True"]
