"""The pages of jobs and entries, the search, and how all of it reads on any screen."""

import pytest
from selenium.webdriver.common.by import By

import tpucache
from harness import wait_until
from jobs.records import report

LONG = "an-experiment-with-a-very-long-name-" * 6
# The lowest contrast of any text with what is behind it, by WCAG's formula.
LOWEST_CONTRAST = """
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colors) => {
        for (const color of colors) { canvas.fillStyle = color; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
            .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (it) =>
        it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : [];
    const hasText = (it) => [...it.childNodes].some((it) => it.nodeType == 3 && it.data.trim());
    return Math.min(...[...document.querySelectorAll("body *")].filter(hasText).map((it) => {
        const pair = [luminance(behind(it)), luminance([getComputedStyle(it).color])];
        return Math.max(...pair) / Math.min(...pair);
    }));
"""
# Whether all of an element's text lies within the window, and within what clips it.
IS_IN_SIGHT = """
    const range = new Range();
    range.selectNodeContents(arguments[0]);
    const { right, width } = range.getBoundingClientRect();
    const edges = (it) => it ? [it.getBoundingClientRect().right, ...edges(it.parentElement)] : [];
    return width > 0 && right <= Math.min(innerWidth, ...edges(arguments[0])) + 1;
"""


@pytest.fixture
def width(browser):
    def resize(pixels):
        size = {"width": pixels, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    yield resize
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def test_a_job_leads_to_its_runs_and_entries_and_a_sweep_does_not_hide_it(browser, node):
    node.client().put("step", b"program", notes={"compile_seconds": "90", "by": "hand"})
    for _ in range(2):
        report(node, "nightly", ["step", "gone"], saved=60)
    for trial in range(12):
        report(node, f"trial-{trial}", ["gone"])
    browser.show(node)

    browser.follow("nightly")
    assert browser.text("#saved .value") == "2 min 0 s"
    assert len(browser.texts("#runs svg rect.loading")) == 2 * 2
    assert browser.text("#used .name") == "step"

    find(browser, "#used .open").click()
    assert browser.text("#compile .value") == "1 min 30 s"
    assert browser.texts("#users a") == ["nightly"]
    assert "by hand" in browser.texts("#notes tr")
    assert [node.http(path)[0] for path in ("/job?name=no", "/entry?key=no", "/job")] == [
        404,
        404,
        400,
    ]


def test_the_search_takes_words_of_a_key_or_a_job_and_says_when_it_cuts(browser, node):
    cache = node.client()
    cache.put("gpt/Train", b"x", notes={"job": "nightly"})
    for number in range(501):
        cache.put(f"gpt/eval-{number}", b"x")
    browser.show(node)

    find(browser, "input[name=q]").send_keys("train night\n")
    wait_until(lambda: browser.texts("#found .name") == ["gpt/Train"], "it is found")
    browser.get(f"http://{node.http_addr}/search?q=eval&paused")
    assert browser.text("#found header p") == "501 matches"
    assert "Only the first 500" in browser.text("#found .more")


def test_a_key_that_is_copied_from_the_page_works_in_why(browser, node):
    keys = ["two  spaces", "a|b", "back\\slash", "line\nbreak", "left\N{RIGHT-TO-LEFT OVERRIDE}"]
    for key in [*keys, tpucache.Key("prefix", "session", "constants")]:
        node.client().get(key)
    browser.show(node)

    names = browser.find_elements(By.CSS_SELECTOR, "#misses .name")
    assert len(names) == 6
    for name in names:
        name.click()
        copied = browser.execute_script("return getSelection().toString()")
        assert len(node.cli("why", copied, "--json").json()["misses"]) == 1


def test_show_more_and_a_refresh_keep_the_readers_place_and_selection(browser, node, width):
    for number in range(60):
        node.client().get(f"missing-{number}")
    width(1280)
    browser.show(node, query="")
    assert "Only the latest 50" in browser.text("#misses .more")

    browser.follow("Show 40 more")
    find(browser, "#misses .name").click()
    place = "return [scrollY, getSelection().toString()]"
    scrolled, selected = before = browser.execute_script(place)
    node.client().put("new", b"x")
    wait_until(lambda: browser.text("#entries .value") == "1", "it is refreshed", poll=0.5)

    assert scrolled > 0 and selected.startswith("missing-")
    assert browser.execute_script(place)[1] == selected
    assert browser.execute_script(place)[0] == pytest.approx(before[0], abs=50)


def test_all_can_be_read_on_a_phone_and_a_desktop_in_both_schemes(
    browser, cluster, width, monkeypatch
):
    node = cluster.add("--stable", name=f"gke-tpu-{'0123456789' * 3}")
    down, _ = cluster.start(2, "--stable")
    monkeypatch.setenv("TPUCACHE_JOB", LONG)
    cache = node.client()
    cache.put(LONG, b"x")
    cache.get("missing")
    report(node, LONG, [LONG])
    down.kill()
    wait_until(lambda: node.status()["missing_voters"], "it is down")

    with cache.claim("slow"):
        for pixels, scheme in ((390, "light"), (1280, "dark")):
            width(pixels)
            browser.prefer(scheme)
            for page in (f"job?name={LONG}", f"entry?key={LONG}", "?"):
                browser.get(f"http://{node.http_addr}/{page}&paused")
                assert browser.execute_script(LOWEST_CONTRAST) >= 4.5
                assert browser.execute_script("return document.body.scrollWidth <= innerWidth")
            for selector in (".masthead p", ".node .down", "#misses td p", "#compiles td small"):
                assert browser.execute_script(IS_IN_SIGHT, find(browser, selector)), selector
        assert browser.execute_script(IS_IN_SIGHT, find(browser, "#misses .host"))
