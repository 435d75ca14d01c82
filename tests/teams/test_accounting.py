"""Who wrote an entry, who has used it, and who removed it."""

import re

from harness import wait_until
from teams.members import members


def test_show_names_the_writer_and_the_jobs_that_have_used_an_entry(jax, shared):
    ci, research = members(shared, "ci", "research")
    for job in ("nightly", "sweep"):
        jax.run(shared, **ci.env, TPUCACHE_JOB=job)
    (key,) = ci.keys()

    wait_until(lambda: sorted(ci.ask("show", key)["used_by"]) == ["nightly", "sweep"], "users")
    shown = ci.ask("show", key)
    assert (shown["team"], shown["job"], shown["host"]) == ("ci", "nightly", shared.name)
    research.cache.put("claim", b"value", notes={"team": "ci", "host": "elsewhere"})
    shown = research.ask("show", "claim")
    assert (shown["team"], shown["host"]) == ("research", shared.name)


def test_every_removal_block_and_pin_is_logged_with_who_did_it(shared):
    ci, admin = members(shared, "ci", "admin")
    for key in ("a", "b\nforged line", "c"):
        ci.cache.put(key, key.encode())

    ci.cache.pin("a"), ci.cache.unpin("a"), ci.cache.remove("b\nforged line")
    ci.cli("block", "a", "--reason", "slow"), ci.cli("unblock", "a")
    admin.cli("--team", "ci", "rm", "--prefix", "")

    lines = [line for line in shared.log().splitlines() if " by=" in line]
    deeds = [re.search(r"\b(\w+ed)\b", line)[1] for line in lines]
    assert deeds == ["pinned", "unpinned", "removed", "blocked", "unblocked", "removed"]
    assert all("team ci" in line for line in lines[:-1]) and "admin" in lines[-1]
    assert "\nforged" not in shared.log() and "-token" not in shared.log()
