import pytest
from playwright.sync_api import expect

from helpers import TABLE, build_project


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
    page.locator(".lb-target").wait_for()  # all the page's charts are drawn first
    expect(page.locator(".lb-target")).to_contain_text(name)


def test_sizes_match_whole_however_they_are_written(visit, tmp_path):
    rows = ['stem,"[1,64,56,56]",4', 'fc,"[1,128,768]",3', 'proj_1x1,"[1,640,7,7]",2', 'squeeze,"[8,1,1]",1']
    site = build_project(tmp_path, {"traces/net.csv": "\n".join(["name,shape,time (us)", *rows, ""])})
    # No two in a row find the same, so none can pass on the result of the one before it.
    queries = {"(1, 64, 56, 56)": ["stem"], "[1, 128]": ["fc"], "1x1": ["proj_1x1", "squeeze"], "64": ["stem"]}
    for page, box, names in (
        ("find", "lb-find input", "lb-find td.lb-col-name"),
        ("runs/*", "[name=layers] input[type=search]", "[name=layers] td.lb-col-name"),
    ):
        opened = visit(next(site.glob(f"{page}/index.html")))
        for query, found in queries.items():
            opened.locator(box).fill(query)
            expect(opened.locator(names), query).to_have_text(found)


def test_the_middle_of_a_models_name_finds_it(demo):
    page = demo("find", "#q=bert")
    expect(page.locator("lb-find .lb-links").get_by_role("link", name="DistilBERT")).to_be_visible()
    page.locator(".md-search__input").press_sequentially("bert")
    expect(page.locator(".md-search-result__link h1", has_text="DistilBERT")).to_be_visible()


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


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    files = {f"traces/{name}.csv": TABLE + "head,LogSoftmax,1\n" * n for n, name in enumerate(["ResNet-50", "vgg16"])}
    files |= {"traces/again.csv": TABLE, "traces/again.csv.meta.yml": "model: ResNet-50"}  # a repeat
    files |= {"traces/ResNet-50.csv.meta.yml": "model: ResNet-50"}
    return build_project(tmp_path_factory.mktemp("search"), files)


def search(page, query):
    page.locator(".md-search__input").click()
    expect(page.locator(".md-search-result__meta")).to_have_text("Type to start searching")
    # All at once, or a test could pass on the results for its query's first letters.
    page.locator(".md-search__input").fill(query)
    page.locator(".md-search__input").press("End")
    return page.locator(".md-search-result__link")


@pytest.mark.parametrize(("query", "model"), [("resnet50", "ResNet-50"), ("vgg-16", "vgg16")])
def test_a_name_is_found_joined_or_apart(visit, two_models, query, model):
    page = visit(two_models / "find/index.html", f"#q={query}")
    expect(page.locator("lb-find .lb-links a")).to_contain_text([model])
    expect(search(page, query).first.locator("h1")).to_have_text(model)


def test_a_layers_type_leads_to_find_a_layer(visit, two_models):
    page = visit(two_models / "index.html")
    results = search(page, "softmax")
    expect(results.locator("h1", has_text="Find a layer")).to_be_visible()
    results.filter(has=page.get_by_role("heading", name="softmax", exact=True)).click()
    expect(page.locator("lb-find td.lb-col-name")).to_have_text(["head"])
