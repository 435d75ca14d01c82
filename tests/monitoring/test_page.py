"""The status page, in a real browser."""

import json
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote

import pytest

from harness import BINARY, in_parallel, wait_until
from jobs.records import report

MARKUP = "<img src=x onerror=alert(1)>"
HOSTILE = f"\"'></span></td><script>alert(1)</script>{MARKUP}&amp;"


def request(node, method="GET", path="/", **headers):
    with closing(HTTPConnection(node.http_addr, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def reload_until(browser, selector, text):
    def shown():
        browser.refresh()
        return any(text in each for each in browser.texts(selector))

    wait_until(shown, f"{selector} shows {text!r}", poll=0.5)


def is_too_wide(browser):
    return browser.execute_script(
        "const it = document.documentElement; return it.scrollWidth > it.clientWidth"
    )


def test_an_empty_cache_says_so_in_every_section_and_all_comes_from_the_node(browser, node):
    browser.show(node)

    assert browser.title == "tpucache on n1"
    assert browser.texts(".value") == ["0 s", "\N{EN DASH}", "0", "1 of 1"]
    sections = [
        "jobs",
        "hit-rate-chart",
        "saved-chart",
        "compiles",
        "rendezvous",
        "misses",
        "biggest",
    ]
    assert all(browser.text(f"#{section} .empty") for section in [*sections, "most-used"])
    assert browser.texts(".alarm") == browser.complaints() == []
    requests = browser.requests()
    assert f"http://{node.http_addr}/style.css" in requests
    assert all(address.startswith(f"http://{node.http_addr}/") for address in requests)


def test_a_mirror_shows_the_whole_cluster(browser, cluster):
    cluster.start(3, "--stable")
    worker, mirror = cluster.start(2, "--failure-domain", "slice-a")
    cache = worker.client()
    cache.put("big", bytes(3 << 20), notes={"compile_seconds": "100"})
    cache.put("busy", b"small", notes={"compile_seconds": "10"})
    cache.put("gone", b"")
    cache.remove("gone")
    for key in ["big", "busy", "busy", "gone"]:
        cache.get(key)
    report(worker, "job", ["big", "busy"], saved=120)
    arrival = ["barrier", "start", "--rank", 1, "--size", 3]
    cluster.spawn("rank", BINARY, *arrival, env=worker.client_env)

    with cache.claim("slow"):
        browser.show(mirror)
        reload_until(browser, "#rendezvous td", "start missing ranks 0, 2")
        reload_until(browser, "#hit-rate-chart .key", "3 hits")

    assert browser.texts(".figures .value")[0::2] == ["2 min 0 s", "2"]
    assert browser.text("#saved-chart .key") == "2 min 0 s"
    assert browser.texts("#hit-rate-chart rect.hit")
    assert browser.texts("#saved-chart rect")
    assert browser.texts("#biggest tbody tr") == ["big 3.0 MiB 1", "busy 5 B 2"]
    assert browser.texts("#most-used .name") == ["busy", "big"]
    assert browser.text("#compiles .name") == "slow"
    (miss,) = (row for row in browser.texts("#misses tr") if row.startswith("gone on n4"))
    assert "removed" in miss
    assert browser.texts("#nodes .slice th") == ["In no slice 3 nodes", "slice-a 2 nodes"]
    roles = browser.texts("#nodes .node .tag:first-child")
    assert (sorted(roles[:3]), roles[3:]) == (["leader", "voter", "voter"], ["mirror"] * 2)

    browser.follow("week")
    assert browser.text("#saved-chart .key") == "2 min 0 s"
    assert browser.texts("#saved-chart figcaption span")[0] == "7 days ago"


def test_markup_in_a_key_a_job_a_node_or_a_group_stays_text(browser, cluster, monkeypatch):
    node = cluster.add("--failure-domain", HOSTILE, name=MARKUP)
    monkeypatch.setenv("TPUCACHE_JOB", HOSTILE)
    cache = node.client()
    cache.put(HOSTILE, b"biggest")
    cache.put("\x1b[2J\n" + "long" * 1000, b"x")
    cache.get(HOSTILE)
    cache.get(f"{HOSTILE} missed")
    cache.report(HOSTILE)
    cache.put("left\N{RIGHT-TO-LEFT OVERRIDE}right", b"")
    report(node, HOSTILE, [HOSTILE])
    cluster.spawn("rank", BINARY, "barrier", HOSTILE, "--size", 2, env=node.client_env)

    with cache.claim(f"{HOSTILE} compiles"):
        browser.show(node)
        reload_until(browser, "#rendezvous .name", HOSTILE)

    assert browser.title == f"tpucache on {MARKUP}"
    assert browser.texts("#biggest .name") == [HOSTILE, r"\u{1b}[2J\n" + "long" * 1000]
    assert browser.text("#most-used .name") == HOSTILE
    assert browser.text("#compiles .name") == f"{HOSTILE} compiles"
    assert f"{HOSTILE} missed {HOSTILE} on {MARKUP}" in browser.texts("#misses td")
    assert HOSTILE in browser.texts("#inactive td")
    assert browser.texts("#nodes .name")[:2] == [HOSTILE, MARKUP]
    for page in ["/?", f"/job?name={quote(HOSTILE)}", f"/entry?key={quote(HOSTILE)}", "/search?q="]:
        browser.get(f"http://{node.http_addr}{page}&paused")
        assert HOSTILE in browser.text("main")
        assert browser.texts("script, main img") == browser.complaints() == []
        assert not is_too_wide(browser)
    assert r"left\u{202e}right" in browser.texts("#found .name")


def test_the_page_would_run_no_other_script_even_if_one_got_in(browser, node):
    browser.show(node)

    browser.execute_script(
        "const script = document.createElement('script');"
        "script.text = 'document.title = \"ran\"';"
        "document.body.append(script)"
    )

    assert browser.title != "ran"
    assert "Content Security Policy" in browser.complaints()[0]


def test_the_page_follows_the_readers_scheme_and_refreshes_until_it_is_paused(browser, node):
    def brightness(scheme):
        browser.prefer(scheme)
        script = "return getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
        return int(browser.execute_script(script))

    browser.show(node, query="")

    assert brightness("dark") < 64 < 192 < brightness("light")
    assert browser.texts("script")
    browser.follow("Pause")
    assert not browser.texts("script, noscript")


def test_the_page_asks_for_a_token_where_there_are_any(browser, cluster):
    secrets = cluster.credentials()
    node = cluster.add(credentials=secrets)
    node.client().put("secret", b"value")

    def basic(pair):
        return f"Basic {b64encode(pair.encode()).decode()}"

    for shown in ["", "Bearer wrong", basic("me:wrong"), basic(":"), "Basic !", "Bearer \xff"]:
        code, headers, body = request(node, Authorization=shown)
        assert (code, headers["WWW-Authenticate"].split()[0]) == (401, "Basic")
        assert "secret" not in body
    for token in (secrets.read_token, secrets.token):
        for shown in [f"Bearer {token}", f"bearer {token}", basic(f":{token}"), basic(f"{token}:")]:
            assert "secret" in request(node, Authorization=shown)[2]
    browser.show(node, login=f"anyone:{secrets.read_token}@")
    assert browser.text("#biggest .name") == "secret"


def test_the_page_only_reads_and_refuses_what_it_does_not_know(node):
    assert [request(node, method)[0] for method in ("POST", "PUT", "DELETE")] == [405] * 3
    assert request(node, path="/entries")[0] == 404
    assert request(node, path="/?span=year")[::2] == (400, "span must be hour, day or week\n")


def test_without_a_quorum_the_page_says_so_and_shows_what_the_node_knows(browser, trio):
    survivor, *others = reversed(trio)
    survivor.client().put("kept", b"value")
    for node in others:
        node.freeze()

    browser.show(survivor)

    alarm, names = browser.text(".alarm"), ", ".join(sorted(node.name for node in others))
    assert alarm.startswith("No leader is in reach.")
    assert f"missing: {names}. Restart them first" in alarm
    assert "can lose" in alarm
    assert browser.text("#biggest .name") == "kept"
    assert sorted(browser.texts("#nodes .key")) == ["unknown", "unknown", "up"]
    assert browser.text("#compiles .empty") == "Only a leader knows."


def test_one_dead_voter_raises_an_alarm_and_changes_no_total(browser, trio):
    leader, dead, _ = trio
    dead.client().put("key", b"value")
    assert [bool(dead.client().get(key)) for key in ("key", "no", "none")] == [True, False, False]
    browser.show(leader)
    reload_until(browser, "#hit-rate", "1 hit, 2 misses")

    dead.kill()

    reload_until(browser, ".alarm", f"1 of 3 voters is down: {dead.name}.")
    assert browser.text("#hit-rate .value") == "33%"
    assert f"is down: {dead.name}" in leader.cli("status").text.splitlines()[0]


def test_a_node_that_has_joined_nothing_says_so(browser, cluster):
    browser.show(cluster.add(join=[cluster.define()]))

    assert "has not joined" in browser.text(".alarm")


def test_a_thousand_nodes_are_summed_up_by_slice_until_all_are_asked_for(browser, node):
    """The others are only in the node's list of contacts, as after the loss of their slices."""
    file = node.data_dir / "contacts.json"
    wait_until(lambda: file.exists() and json.loads(file.read_text()), "the node has its list")
    node.kill()
    (me,) = json.loads(file.read_text())
    lost = [
        {"id": n, "name": f"host-{n}", "failure_domain": f"slice-{n % 4}", "address": "127.0.0.1:1"}
        for n in range(999)
    ]
    others = [{"member": me["member"] | each, "up": False, "voter": False} for each in lost]
    file.write_text(json.dumps([me, *others]))

    browser.show(node.start())

    reload_until(browser, "#nodes .slice", "slice-0 250 nodes 250 down")
    assert browser.text("#nodes-up .value") == "1 of 1,000"
    assert len(browser.texts("#nodes .node")) == 1 + 4 * 3
    browser.follow("Show 247 more")
    assert len(browser.texts("#nodes .node")) == 1000


def test_a_group_is_marked_as_stuck_after_half_a_minute(browser, cluster, node):
    cluster.spawn("rank", BINARY, "barrier", "start", "--size", 2, env=node.client_env)
    browser.show(node, query="")

    wait_until(lambda: browser.texts("#rendezvous .tag") == ["stuck"], "it reloads", 90, poll=1)


@pytest.mark.timeout(600)
def test_the_page_of_a_hundred_thousand_entries_is_no_longer_than_that_of_ten(browser, node):
    cache = node.client()
    in_parallel(lambda number: cache.put(f"key-{number}", b"x"), range(100_000))

    browser.show(node)

    assert browser.text("#entries .value") == "100,000"
    assert len(browser.texts("#biggest tbody tr")) == 10
