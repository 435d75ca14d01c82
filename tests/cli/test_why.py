"""How `why` prints what the nodes know. tests/why/ has the explanations themselves."""

from harness import wait_until

KEY = "step\x1b[31m"


def test_a_miss_is_found_by_its_key_its_job_and_among_the_recent(node):
    node.cli("put", KEY, "-", stdin=b"value")
    node.cli("rm", KEY)
    node.cli("get", KEY, env={"TPUCACHE_JOB": "nightly"}, expect=1)

    for about in [(KEY,), ("--job", "nightly"), ("--recent",)]:
        (miss,) = node.cli("why", *about, "--json").json()["misses"]
        assert (miss["key"], miss["job"], miss["node"]) == (KEY, "nightly", node.name)
        text = node.cli("why", *about).text
        assert "removed" in miss["explanation"] and f"- {miss['reasons'][0]['text']}" in text
        assert "in job nightly" in text and "\x1b" not in text


def test_a_key_that_never_missed_is_said_to_be_there(node):
    node.cli("put", "key", "-", stdin=b"value")

    assert "No miss" in node.cli("why", "key").text
    assert node.cli("why", "key", "--json").json()["state"]


def test_what_the_cache_knows_nothing_of_is_not_found(node):
    assert "typo" in node.cli("why", "typo", expect=1).stderr
    assert node.cli("why", "--job", "typo", "--json", expect=1).json()["misses"] == []
    assert "No miss" in node.cli("why", "--recent").text
    node.cli("why", expect=2)
    node.cli("why", "key", "--job", "job", expect=2)


def test_without_a_leader_it_says_that_the_answer_is_partial(trio):
    leader, second, third = trio
    third.cli("get", "key", expect=1)
    leader.kill()
    second.kill()
    wait_until(lambda: not third.status()["leader"], "the last voter misses its leader")

    answer = third.cli("why", "key")

    assert "missed" in answer.text and "no leader" in answer.stderr
