import functools
import http.server
import os
import shutil
import threading
from collections import defaultdict
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

BLANK = Path(__file__).with_name("blank.html").as_uri()
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Each window would render its address bar's menus as pages of their own, which takes as long as ours do.
UNUSED = ["WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "PreloadTopChromeWebUI", "SpareRendererForSitePerProcess"]
# The option replaces Playwright's own list, of which these matter here.
UNUSED += ["MediaRouter", "DialMediaRouteProvider", "Translate", "OptimizationHints", "HttpsUpgrades", "PaintHolding"]
# A page lives for a second or two: too short for V8's optimisers to pay, or for a process that draws.
THRIFTY = ["--disable-gpu", "--disable-gpu-compositing", "--in-process-gpu", "--num-raster-threads=1"]
THRIFTY += ["--js-flags=--no-turbofan --no-maglev --no-flush-bytecode --min-semi-space-size=32"]
# A widget in a closed fold starts only once that opens.
WAITING = ":is(lb-chart, lb-table, lb-find, lb-picker):not([ready], details:not([open]) *)"
ALL_READY = f"!document.querySelector('{WAITING}')"


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        names = (os.environ.get("CHROMIUM", "chromium-headless-shell"), "google-chrome", "chromium", "chromium-browser")
        found = next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)
        if not Path(found).is_file():
            reason = "no Chromium found: install it, run `playwright install chromium`, or set CHROMIUM to its path"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        browser = playwright.chromium.launch(
            executable_path=found, args=[*QUIET, *THRIFTY, f"--disable-features={','.join(UNUSED)}"]
        )
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def idle_tabs(browser):
    """By the options that only a new tab can get. One that has shown a page before shows the next much sooner."""
    return defaultdict(list)


@pytest.fixture
def visit(browser, idle_tabs):
    """Open a page and wait for its widgets. Any console message, error or outside request fails the test."""
    faults, tabs = [], {}
    own = ("file:", "blob:", "data:", "http://127.0.0.1:")
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error.stack),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.startswith(own) or faults.append(request.url),
    }

    def open_tab(options):
        idle = idle_tabs[repr(options)]
        page = idle.pop() if idle else browser.new_page(**options)
        tabs[page] = idle
        for event, listener in listeners.items():
            page.on(event, listener)
        return page

    def visit(target, fragment="", unfolded=False, tab=None, viewport=None, color_scheme="light", **options):
        page = tab or open_tab(options)
        page.set_viewport_size(viewport or {"width": 1400, "height": 900})
        page.emulate_media(color_scheme=color_scheme)
        page.goto((target.as_uri() if isinstance(target, Path) else target) + fragment)
        if unfolded:
            page.evaluate("document.querySelectorAll('article details').forEach((fold) => { fold.open = true; })")
        if options.get("java_script_enabled", True):
            page.wait_for_function(ALL_READY)
        return page

    yield visit
    for page, idle in tabs.items():
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        wipe(page)
        idle.append(page)
    assert faults == []


def wipe(page):
    """Of all that a test may leave in a tab. A table would store its state again, so the page goes first."""
    page.goto(BLANK if page.url.startswith("file:") else "about:blank")
    if page.url == BLANK:  # each server of a test has another port, and so other storage
        page.evaluate("sessionStorage.clear(); localStorage.clear()")
    page.mouse.move(0, 0)


@pytest.fixture
def demo(visit, demo_site):
    """Open the one page of the demo site whose folder matches a pattern."""

    def demo(pattern, fragment="", **options):
        (file,) = demo_site.glob(f"{pattern}/index.html")
        return visit(file, fragment, **options)

    return demo


@pytest.fixture
def demo_url(demo_site):
    """The demo site, served under a sub-path."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=demo_site.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{demo_site.name}/"
        server.shutdown()
