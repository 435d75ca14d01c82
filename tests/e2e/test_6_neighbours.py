"""Two caches on the same hosts."""

from e2e.caches import owned_by
from e2e.kube import until
from e2e.workers import Team


def test_two_caches_of_one_name_share_hosts_without_meeting(
    kube, release, training, everywhere, hosts
):
    (ours,) = training.start(hosts[0])
    (theirs,) = Team(kube, everywhere.namespace).start(hosts[0])
    assert release.hosts() == everywhere.hosts()

    ours.put("same-key", b"ours")
    assert theirs.get("same-key") is None
    theirs.put("same-key", b"theirs")

    assert (ours.get("same-key"), theirs.get("same-key")) == (b"ours", b"theirs")
    members = [{node["id"] for node in worker.status()["nodes"]} for worker in (ours, theirs)]
    assert members[0].isdisjoint(members[1])
    token = theirs.run("sh", "-c", "cat $TPUCACHE_TOKEN_FILE").text.strip()
    foreign = ("env", "-u", "TPUCACHE_TOKEN_FILE", f"TPUCACHE_TOKEN={token}")
    assert "token" in ours.run(*foreign, "tpucache", "ls", expect=3).stderr


def test_deleting_a_cache_removes_all_that_it_owned_and_spares_its_neighbour(
    kube, release, autopilot, research
):
    uid, neighbours = autopilot.uid, owned_by(kube, release.uid).keys()
    assert f"{research.namespace}/secrets/tpucache.autopilot.cache" in owned_by(kube, uid)

    autopilot.delete()

    until(lambda: not autopilot.resource() and not owned_by(kube, uid), "all is gone")
    assert owned_by(kube, release.ready().uid).keys() == neighbours
