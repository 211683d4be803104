"""What makes a page readable: folds, contrast, whole numbers, and the keyboard."""

import pytest
from playwright.sync_api import expect

from helpers import build_project

PHONE = {"viewport": {"width": 390, "height": 800}}
# WCAG's ratio for each text of the report, with the opacity and the backgrounds of all that holds it.
FAINT_TEXTS = """() => {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const [colour, opacity] of [["#fff", 1], ...layers]) {
      Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    }
    const linear = (level) => (level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((level) => linear(level / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  return [...document.querySelectorAll("article :not(svg *, option, .headerlink, .disabled)")]
    .filter((element) => hasText(element) && element.checkVisibility())
    .flatMap((element) => {
      const styles = [];
      for (let above = element; above; above = above.parentElement) styles.unshift(getComputedStyle(above));
      const behind = styles.map(({ backgroundColor }) => [backgroundColor, 1]);
      const opacity = styles.reduce((all, style) => all * style.opacity, 1);
      const ends = [luminance(behind), luminance([...behind, [styles.at(-1).color, opacity]])];
      const ratio = Math.max(...ends) / Math.min(...ends);
      return ratio < 4.5 ? [`${element.tagName} ${element.textContent.slice(0, 30)}: ${ratio.toFixed(1)}`] : [];
    });
}"""
BROKEN_NUMBERS = """() => [...document.querySelectorAll("td[class*=_shape]")].flatMap((cell) => {
  const [texts, broken] = [document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), []];
  while (texts.nextNode()) {
    for (const { 0: number, index } of texts.currentNode.data.matchAll(/\\d+/g)) {
      const span = new Range();
      span.setStart(texts.currentNode, index);
      span.setEnd(texts.currentNode, index + number.length);
      if (new Set([...span.getClientRects()].map(({ top }) => top)).size > 1) broken.push(number);
    }
  }
  return broken;
})"""


@pytest.mark.parametrize(
    ("anchor", "inside"), [("kernels", "lb-chart[name=time-by-kernel] svg"), ("fix-fusion", "#fix-fusion lb-code")]
)
def test_an_address_opens_its_fold(demo, anchor, inside):
    page = demo("runs/composed*", f"#{anchor}")
    expect(page.locator(inside)).to_be_in_viewport()
    expect(page.locator(f"details:has(#{anchor}) > summary")).to_be_in_viewport()
    expect(page.locator("details:has(#operators)")).not_to_have_attribute("open", "")


def test_a_stair_opens_its_fix_each_time(demo):
    page = demo("runs/composed*")
    for _ in range(2):
        page.locator(".lb-bars a[href='#fix-fusion']").click()
        expect(page.locator("#fix-fusion lb-code")).to_be_in_viewport()
        page.locator("details:has(#fix-fusion) > summary").click()
        expect(page.locator("#fix-fusion lb-code")).to_be_hidden()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("pattern", [".", "runs/composed*", "changes/*fused*", "jobs/*slow_rank*"])
def test_all_text_has_enough_contrast(demo, pattern, scheme):
    page = demo(pattern, color_scheme=scheme)
    expect(page.locator("body")).to_have_attribute("data-md-color-scheme", "slate" if scheme == "dark" else "default")
    assert page.evaluate(FAINT_TEXTS) == []


@pytest.mark.parametrize("scripted", [True, False])
def test_no_shape_breaks_within_a_number(demo, scripted):
    page = demo("runs/composed*", viewport={"width": 320, "height": 800}, java_script_enabled=scripted)
    assert page.locator("td.lb-col-input_shape").count()
    assert page.evaluate(BROKEN_NUMBERS) == []


def test_a_comparison_names_its_sides_by_what_differs(demo):
    page = demo("changes/*fused*", **PHONE)
    expect(page.locator(".lb-verdict")).to_be_in_viewport(ratio=1)
    expect(page.locator(".lb-sides a")).to_have_text(["attention by hand", "fused attention"])


def test_sides_with_the_same_facts_go_by_their_paths(visit, tmp_path):
    files = {
        "traces/a.csv": "name,type,duration (us)\nconv,Conv,300\n",
        "traces/b.csv": "name,type,duration (us)\nconv,Conv,400\n",
        "traces/.meta.yml": "model: net\nbaseline: a.csv",
    }
    page = visit(next(build_project(tmp_path, files).glob("changes/*/index.html")), **PHONE)
    expect(page.locator(".lb-sides a")).to_have_text(["a.csv", "b.csv"])


def test_module_boxes_have_their_shares_and_zoom_by_key_and_by_click(demo):
    page = demo("runs/*inception*", "#modules")
    tree, focused = page.locator("lb-chart[name=modules]"), page.locator("lb-chart[name=modules] :focus")
    expect(tree.locator("svg")).to_be_in_viewport()
    names, shares = (tree.locator(f".layer_{layer}_marks text").all_text_contents() for layer in (1, 2))
    assert sum(map(bool, names)) > 10
    assert all(share.endswith("%") for name, share in zip(names, shares, strict=True) if name)
    page.locator("details:has(#modules) > summary").focus()
    page.keyboard.press("Tab")
    expect(focused).to_have_accessible_name("InceptionV1, 51 ms, 100%")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    name = focused.get_attribute("aria-label")
    assert name != "InceptionV1, 51 ms, 100%"
    page.keyboard.press("Enter")
    expect(tree.get_by_text("Reset zoom")).to_be_visible()
    expect(focused).to_have_accessible_name(name)
    tree.get_by_text("Reset zoom").click()

    expect(tree.locator("text", has_text="Mixed_4f")).to_have_count(1)
    tree.locator("text", has_text="Mixed_3c").click()
    expect(tree.locator("text", has_text="Mixed_4f")).to_have_count(0)
    expect(tree.locator("text", has_text="Branch_1").first).to_be_visible()


@pytest.mark.parametrize("run", ["slow_loader", "resnet18", "inception", "composed", "densenet"])
def test_a_folded_chart_is_drawn_once_its_fold_opens(demo, run):
    page = demo(f"runs/*{run}*")
    folded = page.locator("details:not([open]) lb-chart")
    assert (folded.count() > 0, folded.locator("svg").count()) == (True, 0)
    page.evaluate("document.querySelectorAll('article details').forEach((fold) => { fold.open = true; })")
    opened = page.locator("details lb-chart")
    expect(opened.locator(".lb-canvas > svg")).to_have_count(opened.count(), timeout=30_000)
