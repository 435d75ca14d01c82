"""One `tpucache run` line on every host gives a job a shared cache, which a store outlives."""

import random
import sys
import time

import pytest

from harness import BINARY, cli, in_parallel, wait_until

# Each rank says whether it compiled the program, and ends at a time of its own.
JOB = """
import contextlib, random, sys, time, tpucache
cache = tpucache.Client()
compiled = []
assert cache.get_or_compile("step", lambda: compiled.append(1) or b"program") == b"program"
# A local hit needs no leader. The barrier does, and a crowded machine is slow to elect one.
for _ in range(12):
    with contextlib.suppress(tpucache.Unavailable):
        cache.remove("nothing")
        break
cache.barrier("done", size=int(sys.argv[1]), timeout=100)
time.sleep(random.random())
print(len(compiled))
"""


# Sixteen nodes that all greet each other over TLS need two cores to themselves.
@pytest.mark.system
@pytest.mark.parametrize("count", [5, pytest.param(16, marks=pytest.mark.heavy)])
def test_hosts_in_any_order_compile_once_and_their_successors_not_at_all(cluster, count):
    hosts = [cluster.network.add_host() for _ in range(count)]
    (store := cluster.directory / "store").mkdir()
    line = [
        *("run", "--join", ",".join(f"{host.ip}:7701" for host in hosts), "--bootstrap-expect", 3),
        *("--peer-listen", "0.0.0.0:7701", *cluster.credentials().node_flags),
        *("--object-store", store.as_uri(), "--", sys.executable, "-c", JOB, count),
    ]

    def compiles(disks):
        def on(host):
            time.sleep(2 * random.Random(host.ip + disks).random())
            # These hosts share a disk and a host name.
            own = {"NAME": host.ip, "ADVERTISE": f"{host.ip}:7701"}
            own["DATA_DIR"] = cluster.directory / f"{disks}-{host.ip}"
            env = {f"TPUCACHE_{name}": value for name, value in own.items()}
            outcome = cli(*line, env=env, enter=host.enter, timeout=200)
            assert outcome.stderr == ""
            return int(outcome.text)

        return sum(in_parallel(on, hosts, count))

    assert [compiles("first"), compiles("first"), compiles("new")] == [1, 0, 0]


def test_the_node_of_a_run_joins_a_cluster_and_hands_over_when_its_command_is_killed(cluster, node):
    member = cluster.define()
    flags, command = member.arguments[1:], "$0 put kept - </dev/null && exec sleep 100"
    job = cluster.spawn("job", BINARY, "run", *flags, "--", "sh", "-c", command, BINARY)
    wait_until(lambda: node.client().get("kept") is not None, "the command has put")

    job.kill()

    wait_until(lambda: not member.socket.exists(), "its node has stopped")
    node.client().put("after", b"value")


def test_run_refuses_what_serve_would_and_goes_on_without_a_node_that_fails(cluster, node):
    own = ("run", "--data-dir", cluster.directory / "own")

    assert "--join" in cli(*own, "--bootstrap-expect", 3, "--", "true", expect=2).stderr
    assert "--tls-dir" in cli(*own, "--peer-listen", "0.0.0.0:1", "--", "true", expect=2).stderr
    taken = cli(*own, "--peer-listen", node.peer_addr, "--", "sh", "-c", "exit 7", expect=7)
    assert "running without a cache" in taken.stderr
