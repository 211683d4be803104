import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize(
    ("query", "name", "model"),
    [
        ("Mixed_4f", "Mixed_4f/Branch_1", "Inception v1"),
        ("conv0 resnetv13", "resnetv13_conv0_fwd", "ResNet-101"),
        ("3a_5x5", "mixed3a_5x5", "GoogLeNet"),
        ("28x28x480", "mixed3b", "GoogLeNet"),
        ("fullyconn densenet", "densenet0_dense0_fwd", "DenseNet"),
    ],
)
def test_find_matches_any_part_and_leads_to_the_row(demo, query, name, model):
    page = demo("find")
    page.get_by_label("Find a layer").fill(query)
    first = page.locator("lb-find tbody tr").first
    expect(first).to_contain_text(name)
    expect(first).to_contain_text(model)
    first.locator("a").first.click()
    expect(page.locator(".lb-target")).to_contain_text(name)


def test_a_search_has_an_address(demo):
    expect(demo("find", "#q=no+such+layer+anywhere").locator("lb-find")).to_contain_text("No layer matches")


@pytest.mark.parametrize("served", [False, True], ids=["file", "sub-path"])
def test_materials_box_finds_a_model(visit, demo_site, demo_url, served):
    page = visit(demo_url if served else demo_site / "index.html")
    page.locator(".md-search__input").click()
    expect(page.locator(".md-search-result__meta")).to_have_text("Type to start searching")
    page.locator(".md-search__input").press_sequentially("DenseNet")
    page.locator(".md-search-result__link", has_text="DenseNet-121").first.click()
    expect(page.locator("lb-chart[name=time] svg")).to_be_visible()
