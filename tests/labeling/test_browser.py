"""The main jobs, in Chromium."""

import shutil
from collections import Counter

import pytest
from page_client import read_table
from pictures import colour_folders
from playwright.sync_api import expect, sync_playwright

import tailwise

MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE = 120_000  # milliseconds; it only ends a test that would hang
LAPTOP = {"width": 1280, "height": 640}  # what is left of a small screen beside the browser's own bars
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


class Tab:
    def __init__(self, page, client):
        self.page, self.truth = page, {tile["id"]: tile["name"].split("/")[0] for tile in client.tiles()}
        page.goto(client.address)
        page.locator("#grid .tile").first.wait_for()

    def idle(self):
        self.page.locator("#grid[aria-busy=false]").wait_for(state="attached")
        self.page.evaluate("Promise.allSettled([...document.images].map((image) => image.decode()))")

    def press(self, *keys):
        for key in keys:
            self.idle()
            self.page.keyboard.press(key)
        self.idle()

    def type(self, key, *texts):
        self.press(key)
        for text in texts:
            self.page.keyboard.type(text)
            self.press("Enter")

    def classes(self, selector=""):
        found = self.page.locator(f"#grid .tile{selector}").evaluate_all("all => all.map((tile) => tile.dataset.image)")
        return [self.truth[int(image)] for image in found]

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def fits(self):
        size = self.page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]")
        return size == list(LAPTOP.values())


@pytest.fixture
def open_tab(browser):
    """Fails the test on a script error, a breach of the page's policy, or a request to any other place."""
    context, faults, addresses = browser.new_context(viewport=LAPTOP), [], []
    context.set_default_timeout(PATIENCE)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    context.on("request", lambda request: request.url.startswith(tuple(addresses)) or faults.append(request.url))

    def open_tab(client):
        addresses.append(client.address)
        return Tab(context.new_page(), client)

    yield open_tab
    context.close()
    assert not faults


def test_from_no_labels_to_a_full_fit_by_keyboard_alone(serve, open_tab, table):
    client = serve()
    tab = open_tab(client)
    assert tab.fits()
    tab.press("Space")  # takes the first image out of its group
    for _ in range(8):
        tab.type("Enter", tab.classes("[aria-selected=true]")[0])
    tab.shows("#tally", "39")
    client.settled()
    tab.press("l")
    tab.shows("#title", "Most useful next")
    tab.press("s", "Enter")
    tab.shows("#tally", "78")
    tab.press("u")
    tab.shows("#tally", "39")
    tab.press("Enter")
    tab.shows("#tally", "78")
    rows = read_table(table).query("label != ''")
    assert len(rows) == 78 and (rows["label"] == rows["path"].str.split("/").str[1]).all()

    tab.press("a")
    tab.shows("#panel", "Draw 80")
    tab.press("Tab", "Enter")
    keys = {name: str(number) for number, name in enumerate(client.counts(), 1)}
    for left in (80, 40):
        tab.shows("#title", f"{left} of 80 to go")
        expect(tab.page.locator(".caption")).to_have_count(0)
        for name in tab.classes():  # as fast as keys can come
            tab.page.keyboard.press(keys[name])
    tab.shows("#panel", "100%")
    assert tab.page.locator("#panel td:first-child").all_inner_texts() == ["red", "green", "blue", "yellow"]
    assert tab.fits()

    tab.press("!")
    with tab.page.expect_popup() as report:
        tab.page.get_by_text("Open the report").press("Enter")
    expect(report.value.locator("h1")).to_have_count(1)
    assert set(tailwise.load(table.with_name("labels-run")).classes_) == set(keys)
    assert serve().ask("status")["run"]["folder"] == "labels-run"


def test_fixing_browsing_and_merging_by_mouse(serve, open_tab, tmp_path):
    own = colour_folders(tmp_path / "own", {"red": 12, "green": 13, "blue": 8}, seed=5)
    (own / "green/012.png").rename(own / "red" / f"{MARKUP}.png")
    client = serve(own)
    tab = open_tab(client)
    page = tab.page
    page.get_by_role("button", name="Fix").click()
    page.locator("#grid .tile").dblclick(position={"x": 9, "y": 9})
    tab.shows("#zoom h2", MARKUP)
    expect(page.locator("#zoom .burst .tile")).to_have_count(12)
    page.locator("#zoom").get_by_text("Close").click()
    page.get_by_text("or green").click()
    tab.shows("#grid .stored", "green")

    page.get_by_role("button", name="Browse").click()
    page.get_by_label("Folder").fill("yellow")
    page.get_by_label("Folder").press("Enter")
    tab.shows("#title", "1 to 6 of 6")
    page.locator("#grid .tile").first.click()
    tab.type("t", MARKUP)
    page.get_by_text("More like this").click()
    tab.shows("#title", "More like this")
    tab.idle()
    assert tab.classes()[:5] == ["yellow"] * 5
    page.locator("#tile-0").click(position={"x": 9, "y": 9})
    page.locator("#tile-4").click(position={"x": 9, "y": 9}, modifiers=["Shift"])
    page.locator(".class", has_text=MARKUP).click()
    expect(page.locator("#grid .stored .text")).to_have_text([MARKUP] * 5)
    tab.type("r", "<img", "yellow")
    tab.shows("#classes", "yellow")
    tab.type("r", "blue", "green")
    expect(page.locator(".class")).to_have_count(3)
    assert client.counts() == {"green": 21, "red": 12, "yellow": 6} and tab.fits()


def test_a_label_that_was_not_saved_is_not_shown_as_saved(serve, open_tab, table):
    client = serve()
    first, second = open_tab(client), open_tab(client)
    first.type("t", "one")
    second.type("t", "two")
    second.shows("#alert", "5 images kept the label")
    assert Counter(read_table(table)["label"]) == {"one": 5}
    table.write_bytes(table.read_bytes() + b"\n")
    first.press("1")
    first.shows("#saved", "Not saved")
    expect(first.page.locator(".stored")).to_have_count(5)
    serve()
    first.shows("#alert", "does not answer")
