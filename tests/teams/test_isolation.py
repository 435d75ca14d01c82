"""A team cannot see, guess at or change what is another's."""

import grpc
import pytest

import tpucache
from bucket.backed import destroy
from harness import free_address, in_parallel, program, rpc, wait_until
from jax_plugin.processes import COMPILED, HIT
from programs.tensorflow_wire import MAIN, by_uid
from teams.members import Member, members, start_sharing

SECRET = "moonshot"


@pytest.mark.parametrize("address", ["addr", "tcp_addr"], ids=["socket", "tcp"])
def test_one_key_is_another_entry_in_each_team(shared, address):
    ci, rival = (it.cache for it in members(shared, "ci", "rival", address=address))
    uid = ci.put("step", b"ours").uid

    assert rival.get("step") is None and rival.view("step") is None
    with pytest.raises(tpucache.NotFound):
        rival.lookup_uid(uid, 0)
    assert not rival.remove("step") and not rival.pin("step")
    assert rival.put("step", b"planted", replaces=uid).created
    assert (ci.get("step"), rival.get("step")) == (b"ours", b"planted")
    assert ci.lookup_uid(uid, 0).executable == b"ours"


def test_equal_programs_are_stored_once_and_outlast_one_teams_removal(shared):
    ci, rival = members(shared, "ci", "rival")
    assert all(it.cache.put("step", program("same")).created for it in (ci, rival))
    assert len(shared.blob_files()) == 1

    assert rival.ask("rm", "--prefix", "") == {"removed": 1}

    assert ci.cache.get("step") == program("same")


def test_leases_fingerprints_and_rendezvous_names_are_each_teams_own(shared):
    ci, rival = (it.cache for it in members(shared, "ci", "rival"))

    with ci.claim("step", wait=False), rival.claim("step", wait=False) as lease:
        assert isinstance(lease, tpucache.Lease)
    for cache, value in ((ci, b"ours"), (rival, b"theirs")):
        assert cache.fingerprints.lookup(1) is None and len(cache.fingerprints) == 0
        cache.fingerprints.register_key(1, 10)
        assert cache.fingerprints.register_value(10, value)
    assert ci.fingerprints.lookup(1) == b"ours"

    def meet(cache):
        with pytest.raises(tpucache.RendezvousTimeout):
            cache.barrier("start", size=2, timeout=1)

    in_parallel(meet, [ci, rival])


def test_no_listing_explanation_or_page_shows_another_teams_things(jax, shared):
    ci, rival, admin = members(shared, "ci", "rival", "admin")
    jax.run(shared, **ci.env, TPUCACHE_JOB=f"{SECRET}-job")
    (key,) = ci.keys()
    ci.cache.put(f"{SECRET}-key", b"value"), ci.cache.put(f"{SECRET}-bad", b"bad")
    ci.cli("block", f"{SECRET}-bad", "--reason", SECRET)
    assert ci.cache.get(f"{SECRET}-miss") is None
    commands = [("ls",), ("jobs",), ("status",), ("doctor",), ("block", "--list"), ("why", key)]
    commands += [("why", "--job", "train.py"), ("show", key)]

    def all_seen_by(member):
        said = [member.cli(*words, "--json", expect=None).text for words in commands]
        return "".join(said + [member.browse(path) for path in ("/", "/?q=moon", "/metrics")])

    with ci.cache.claim(f"{SECRET}-lease"):
        assert SECRET in all_seen_by(ci) and SECRET in all_seen_by(admin)
        assert SECRET not in all_seen_by(rival) and '"ci"' not in all_seen_by(rival)
        assert SECRET not in shared.http("/metrics")[1] + shared.http("/")[1]
    rival.cli("job", f"{SECRET}-job", expect=1)
    assert SECRET not in rival.browse("/?team=ci")
    assert jax.run(shared, **rival.env) == COMPILED
    assert SECRET not in all_seen_by(rival)


def test_a_team_gets_what_it_reads_and_changes_none_of_it(jax, shared):
    ci, research, guest = members(shared, "ci", "research", "guest")
    assert jax.run(shared, **ci.env) == COMPILED
    ci.cache.put("step", b"of ci"), research.cache.put("draft", b"of research")

    assert jax.run(shared, **research.env) == HIT
    assert (research.cache.get("step"), guest.cache.get("step")) == (b"of ci", b"of ci")
    assert not research.cache.remove("step") and ci.cache.get("draft") is None
    with pytest.raises(tpucache.PermissionDenied):
        guest.cache.put("new", b"value")
    assert ci.cache.get("step") == b"of ci"


def test_an_admin_sees_all_teams_and_acts_for_any(shared):
    ci, rival, admin = members(shared, "ci", "rival", "admin")
    rival.cache.put("theirs", b"value")

    admin.cli("--team", "ci", "put", "ours", "-", stdin=b"value")

    assert ci.keys() == ["ours"] and admin.ask("show", "ours")["team"] == "ci"
    assert [(it["team"], it["key"]) for it in admin.ask("ls")] == [
        ("ci", "ours"),
        ("rival", "theirs"),
    ]
    assert "admin" in rival.cli("--team", "ci", "ls", expect=3).stderr
    assert "no team" in admin.cli("--team", "mistyped", "ls", expect=2).stderr
    assert "admin" in rival.cli("recover", "--yes", expect=3).stderr
    assert "quorum" in admin.cli("recover", "--yes", expect=3).stderr


def test_use_is_shown_by_team_to_those_who_may_see_it(shared):
    ci, admin = members(shared, "ci", "admin")
    ci.cache.put("step", program("step")), ci.cache.get("step")

    def use(member):
        return {it["name"]: (it["bytes"], it["hits"]) for it in member.ask("status")["teams"]}

    wait_until(lambda: use(admin) == {"ci": (6000, 1), "research": (0, 0), "rival": (0, 0)}, "use")
    assert use(ci) == {"ci": (6000, 1)}
    assert 'tpucache_team_program_bytes{team="ci"} 6000' in ci.browse("/metrics")
    assert "rival" in admin.browse("/metrics") and "rival" in admin.browse("/")
    assert "rival" not in ci.browse("/metrics") + ci.browse("/") + shared.http("/metrics")[1]


def test_what_was_there_before_the_teams_is_the_default_teams(cluster, teams_file):
    node = cluster.add(credentials=cluster.credentials())
    node.client().put("old", b"value")

    node.flags += ["--teams-file", teams_file]
    node.restart()

    assert node.client().get("old") == b"value" and Member(node, "ci").cache.get("old") is None
    assert Member(node, "admin").ask("show", "old")["team"] == "default"


def test_the_tensorflow_port_serves_the_default_team_alone(cluster, teams_file):
    address = free_address()
    node = cluster.add("--teams-file", teams_file, "--tf-listen", address, "--insecure")
    ours, theirs = (it.cache.put("step", it.token.encode()) for it in members(node, "admin", "ci"))

    with rpc.channel(address) as channel:
        fetch = channel.unary_unary("/tensorflow.tpu.TpuCompilationCacheService/GetTpuProgram")
        assert b"admin" in fetch(by_uid(ours.uid, 0, MAIN), timeout=20)
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            fetch(by_uid(theirs.uid, 0, MAIN), timeout=20)


def test_teams_stay_apart_across_nodes_and_in_the_bucket(cluster, folder):
    first, second, _ = start_sharing(cluster, 3, "--object-store", folder.url)
    for name in ("ci", "rival"):
        Member(first, name).cache.put("step", program(name))
    assert Member(second, "rival").cache.get("step") == program("rival")
    wait_until(lambda: len(folder.names("entries")) == 2, "both have reached the bucket")

    destroy(cluster)
    node = cluster.add(*first.flags, join=[], credentials=first.credentials)

    found = [it.cache.get("step") for it in members(node, "ci", "research", "rival", "admin")]
    assert found == [program("ci"), program("ci"), program("rival"), None]
