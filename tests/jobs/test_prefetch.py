"""Programs come to a host before its job asks: by a guess at the job's start, or on command."""

import pytest

from harness import MIB, blob_of, holders, keeps, program, wait_until
from harness.fan_out import host_of
from jax_plugin.processes import PATIENCE
from jobs.records import report
from why.asking import call, lookups


@pytest.fixture
def stable(cluster):
    return cluster.start(3, "--stable")[0]


def put_all(node, *keys, size=MIB, seconds=60):
    values = [program(key, size) for key in keys]
    for key, value in zip(keys, values, strict=True):
        node.client().put(key, value, notes={"compile_seconds": str(seconds)})
    return values


def test_a_known_job_that_imports_jax_has_its_programs_fetched(jax, cluster, stable):
    jax.run(stable, "probe.run(0); probe.run(1)", TPUCACHE_JOB="job")
    put_all(stable, "unrelated")
    wanted = [stable.client().get(key) for key in stable.keys("jit_")]
    wait_until(lambda: all(len(holders(cluster.nodes, it)) > 1 for it in wanted), "they are safe")
    host = cluster.add()

    jax.start_bare(host, "import jax", TPUCACHE_JOB="job", TPUCACHE_PREFETCH=0).finish(PATIENCE)
    assert not any(blob_of(host, value) for value in wanted)
    jax.start_bare(host, "import jax", TPUCACHE_JOB="job").finish(PATIENCE)

    wait_until(lambda: all(blob_of(host, value) for value in wanted), "the host has them")
    assert not blob_of(host, program("unrelated", MIB))
    assert lookups(host) == (0, 0)


def test_a_guess_displaces_nothing_that_is_worth_more(cluster, stable):
    (guessed,) = put_all(stable, "guessed", size=2 * MIB)
    report(stable, "job", ["guessed"])
    host = cluster.add("--capacity", "4MiB")
    hot = put_all(stable, "a", "b", "c", size=MIB)
    host.cli("prefetch", "a", "b", "c")
    assert all(host.client().get(key) for key in "abc" * 20)

    call(host, "Expect", job="job")

    keeps(lambda: all(blob_of(host, value) for value in hot), "the hot programs stay", 2)
    assert not blob_of(host, guessed)


@pytest.mark.system
def test_a_guess_goes_in_order_gives_way_to_a_real_request_and_then_goes_on(cluster):
    stable = cluster.start(3, "--stable", on_hosts=True)[0]
    first, second, real = put_all(stable, "z", "a", "real", size=8 * MIB)
    report(stable, "job", ["z", "a"])
    (host,) = cluster.start(1, on_hosts=True)
    host_of(host).set_link(20)
    at_first = host_of(host).traffic()[0]

    def received():
        return (host_of(host).traffic()[0] - at_first) / MIB

    call(host, "Expect", job="job")
    wait_until(lambda: received() > 2, "the guess is under way")
    before = received()
    assert host.client().get("real") == real
    assert received() - before < 8 * 1.25, "the two have shared the link"

    wait_until(lambda: blob_of(host, first), "the first program is there")
    assert not blob_of(host, second)
    wait_until(lambda: blob_of(host, second), "so is the second")
    assert received() < 3 * 8 * 1.15, "the guess has begun anew"


def test_prefetch_brings_entries_to_this_node_to_a_domain_or_everywhere(cluster, stable):
    here, there, everywhere = put_all(stable, "here", "there", "everywhere")
    report(stable, "job", ["everywhere", "long gone"])
    hosts = [cluster.add("--failure-domain", name) for name in ("a", "b", "b")]

    hosts[0].cli("prefetch", "here")
    assert (
        hosts[0].cli("prefetch", "there", "--domain", "b").text == "1 entry (1.0 MiB) on 2 nodes\n"
    )
    done = hosts[0].cli("prefetch", "--job", "job", "--everywhere", "--json")

    assert (holders(hosts, here), holders(hosts, there)) == (hosts[:1], hosts[1:])
    assert holders(cluster.nodes, everywhere) == cluster.nodes
    assert done.json()["missing_keys"] == ["long gone"]
    assert lookups(hosts[0]) == (0, 0)


def test_prefetch_says_what_it_could_not_do(cluster, stable):
    put_all(stable, "step", size=2 * MIB)
    small = cluster.add("--capacity", "1MiB")

    assert "none" in stable.cli("prefetch", "step", "none", expect=1).stderr
    assert "nowhere" in stable.cli("prefetch", "step", "--domain", "nowhere", expect=1).stderr
    assert small.name in stable.cli("prefetch", "step", "--everywhere", expect=3).stderr


def test_a_read_token_may_prefetch_only_to_its_own_node(cluster):
    node = cluster.add(credentials=(secrets := cluster.credentials()))
    put_all(node, "step")
    reader = {"TPUCACHE_TOKEN": secrets.read_token}

    node.cli("prefetch", "step", env=reader)
    assert "token" in node.cli("prefetch", "step", "--everywhere", env=reader, expect=3).stderr
