"""One team at its limits leaves another's hits and puts working."""

import contextlib

import pytest

import tpucache
from harness import MIB, program, rpc, wait_until, within
from limits.waiters import claim_in_a_crowd, claim_until_refused
from limits.wire import framed
from teams.members import TEAMS, Member, members, start_sharing, write_teams

RESOURCE_EXHAUSTED = 8
PRECIOUS = {"compile_seconds": "3600"}


def await_shares(member):
    wait_until(lambda: any(it["share_bytes"] for it in member.ask("status")["teams"]), "shares")


def flood(member, count, name="flood"):
    """Programs that are slow to compile and often read, and so would outlast any other."""
    for number in range(count):
        with contextlib.suppress(tpucache.Error):
            key = f"{name}/{number}"
            member.cache.put(key, program(key, MIB // 2), wait=False, notes=PRECIOUS)
            [member.cache.get(key) for _ in range(5)]


def check_served(member, name):
    with within(10):
        assert member.cache.put(name, program(name, MIB // 4)).created
        assert member.cache.get(name) == program(name, MIB // 4)


@pytest.mark.parametrize("count", [1, 3])
def test_a_flood_takes_the_free_room_and_nothing_from_a_team_under_its_share(cluster, count):
    nodes = start_sharing(cluster, count, "--capacity", "12MiB")
    modest = Member(nodes[0], "ci")
    await_shares(modest)
    values = {f"kept/{number}": program(f"{number}", MIB // 2) for number in range(4)}
    for key, value in values.items():
        modest.cache.put(key, value)

    for node in nodes:
        flood(Member(node, "rival"), 40, node.name)

    assert all(node.status()["used_bytes"] > 8 * MIB for node in nodes)
    check_served(modest, "later")
    for key, value in values.items():
        assert Member(nodes[-1], "ci").cache.get(key) == value


def test_a_team_gets_its_share_back_from_one_that_has_filled_the_cache(cluster):
    file = write_teams(cluster, TEAMS.replace("[ci-token]", "[ci-token]\n    share: 8Mi"))
    node = cluster.add("--teams-file", file, "--capacity", "12MiB")
    ci, rival = members(node, "ci", "rival")
    await_shares(ci)
    flood(rival, 30)
    values = {f"{number}": program(f"{number}", MIB // 2) for number in range(12)}

    for key, value in values.items():
        ci.cache.put(key, value)

    assert {key: ci.cache.get(key) for key in values} == values


def test_a_team_pins_no_more_than_its_share(cluster, teams_file):
    node = cluster.add("--teams-file", teams_file, "--capacity", "12MiB")
    ci, rival = members(node, "ci", "rival")
    await_shares(ci)
    flood(rival, 12)

    with pytest.raises(tpucache.Error, match="share"):
        list(map(rival.cache.pin, rival.keys()))

    assert rival.ask("status")["teams"][0]["pinned_bytes"] == 4 * MIB
    check_served(ci, "step")
    assert ci.cache.pin("step")


def test_a_team_with_all_the_connections_it_can_get_leaves_some(cluster, teams_file, dial):
    node = cluster.define("--teams-file", teams_file)
    node.rlimits = {"nofile": 1024}
    node.start()
    claim = framed(rpc.messages().ClaimRequest(start={"key": {"prefix": "contended"}}))

    calls = [dial(node.tcp_addr).call("Claim", claim, token="rival-token") for _ in range(250)]

    wait_until(lambda: all(call.received or call.ended for call in calls), "all have heard")
    assert any(call.code == RESOURCE_EXHAUSTED and "rival" in call.details for call in calls)
    for address in ("addr", "tcp_addr"):
        check_served(Member(node, "ci", address), address)


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_a_team_with_all_the_waits_it_can_get_leaves_some(shared, dial):
    connections = [dial(shared.tcp_addr)]

    waits = claim_until_refused(connections, "rival-token")

    assert waits[-1].code == RESOURCE_EXHAUSTED and "rival" in waits[-1].details
    assert not any(call.ended for call in claim_in_a_crowd(connections, "ci-token"))
    check_served(Member(shared, "ci"), "step")


def test_a_team_whose_uploads_stall_leaves_turns(shared, dial):
    connection = dial(shared.tcp_addr)
    for number in range(300):
        header = next(rpc.upload(f"stalled/{number}", b"", size=MIB))
        connection.call("Put", framed(header), token="rival-token")

    for address in ("addr", "tcp_addr"):
        check_served(Member(shared, "ci", address), address)


def test_a_flood_of_jobs_leaves_another_teams_records(shared):
    def report(team, job):
        keys = [{"key": f"{job}/{number}/{'x' * 200}"} for number in range(200)]
        run = rpc.messages().RunReport(run=1, ranks=1, process={"hits": 1}, programs=keys)
        headers = [("tpucache-job-bin", job.encode()), *rpc.bearer(f"{team}-token")]
        rpc.stub(channel).ReportRun(run, metadata=headers, timeout=30)

    ci, rival = members(shared, "ci", "rival")
    with rpc.channel(shared.addr) as channel:
        report("ci", "nightly")
        for number in range(1500):
            report("rival", f"sweep-{number}")
            if number % 50 == 49:
                rival.cli("job", f"sweep-{number}")

    assert len(rival.ask("jobs")) < 1500
    assert [job["name"] for job in ci.ask("jobs")] == ["nightly"]


@pytest.mark.heavy
def test_a_flood_of_entries_that_fills_the_catalog_leaves_another_teams(shared):
    ci, rival = members(shared, "ci", "rival")
    check_served(ci, "old")

    for number in range(4500):
        rival.cache.put(f"{number}", b"", wait=False, notes={"filler": "x" * 65_000})

    assert rival.ask("status")["entries"] < 4500
    assert ci.cache.get("old") == program("old", MIB // 4)
    check_served(ci, "new")
