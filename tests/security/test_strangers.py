"""With no flags, a node and its clients trust their own user and root, and nobody else."""

import http.client
import os
import shutil
import stat

import pytest

from harness import BINARY, Process, keeps, wait_until
from harness.rpc import channel, messages, stub

NOBODY, OTHER = 65534, 65533


def as_user(user):
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


@pytest.fixture
def shared(cluster):
    """A folder that all users can write, with a copy of the program that all can run."""
    assert os.geteuid() == 0, "this test needs root, to be other users"
    cluster.directory.chmod(0o1777)
    return shutil.copy(BINARY, cluster.directory)


@pytest.fixture
def command(cluster, shared):
    """Runs the program as a user, and returns its exit status and all that it said."""

    def command(user, *arguments, **env):
        process = cluster.spawn("user", *as_user(user), shared, *arguments, env=env)
        return process.wait(), process.log()

    return command


@pytest.fixture
def serve_as(cluster, shared):
    def serve_as(user, *flags, **options):
        node = cluster.define(*flags, **options)
        node.process = Process([shared, *node.arguments], node.log_file, enter=as_user(user))
        return node.wait_ready()

    return serve_as


@pytest.mark.system
@pytest.mark.parametrize("address", ["addr", "tcp_addr"])
def test_a_node_serves_its_own_user_and_refuses_another(serve_as, command, address):
    node = serve_as(NOBODY)
    at = ("--addr", getattr(node, address))
    assert command(NOBODY, "put", "key", "/etc/passwd", *at)[0] == 0

    # The stranger's own client is told to go ahead, so it is the node that has to say no.
    for call in [("get", "key", "-o", "-"), ("put", "planted", "/etc/passwd"), ("ls",)]:
        code, said = command(OTHER, *call, *at, TPUCACHE_INSECURE=1)
        assert code != 0 and "root:" not in said
        assert "only its own user" in said or "Permission denied" in said

    assert command(0, "ls", *at, TPUCACHE_INSECURE=1)[1].count("key") == 1
    assert "planted" not in command(NOBODY, "ls", *at)[1]


@pytest.mark.system
def test_the_status_page_is_closed_to_another_user_and_the_probes_are_not(cluster, serve_as):
    node = serve_as(NOBODY)

    def status_for(user, path):
        curl = ("curl", "--noproxy", "*", "-so", "/dev/null", "-w", "%{http_code}")
        process = cluster.spawn("curl", *as_user(user), *curl, f"http://{node.http_addr}{path}")
        process.wait()
        return process.log()

    assert [status_for(user, "/") for user in [NOBODY, 0, OTHER]] == ["200", "200", "403"]
    assert status_for(OTHER, "/readyz") == "200"


@pytest.mark.system
def test_another_users_node_cannot_join(cluster, shared, serve_as):
    node = cluster.add()
    node.client().put("secret", b"value")

    stranger = serve_as(NOBODY, "--insecure")

    keeps(lambda: list(node.members()) == [node.name], "it is alone", seconds=3)
    assert not list(stranger.data_dir.glob("raft/*"))


@pytest.mark.system
def test_the_node_of_a_run_is_closed_to_another_user(cluster, shared, command):
    directory = cluster.directory / "cache"
    job = ("sh", "-c", "echo $TPUCACHE_ADDR; exec sleep 60")
    run = cluster.spawn("run", shared, "run", "--data-dir", directory, "--", *job)
    address = wait_until(lambda: run.log().strip(), "the job has started")

    code, said = command(NOBODY, "put", "planted", "/etc/passwd", "--addr", address)

    assert code != 0 and "denied" in said


@pytest.mark.system
@pytest.mark.parametrize("address", ["addr", "tcp_addr"])
@pytest.mark.parametrize("user", [OTHER, 0], ids=["ordinary", "root"])
def test_a_client_refuses_another_users_node_unless_it_has_a_token(
    serve_as, command, address, user
):
    at = ("--addr", getattr(serve_as(NOBODY, "--insecure"), address))

    code, said = command(user, "ls", *at)

    assert code != 0 and "run by another user" in said
    assert command(user, "ls", *at, TPUCACHE_TOKEN="any")[0] == 0


def test_the_data_directory_is_private_whatever_the_umask(cluster):
    node = cluster.define()
    node.data_dir.mkdir(mode=0o777)
    node.data_dir.chmod(0o755)

    node.start().client().put("key", b"value")

    assert stat.S_IMODE(node.data_dir.stat().st_mode) == 0o700


@pytest.mark.parametrize("address", ["addr", "tcp_addr"])
def test_the_owner_needs_no_set_up_with_a_stock_client(cluster, address):
    node = cluster.add()

    with channel(getattr(node, address)) as opened:
        assert stub(opened).Status(messages().StatusRequest(), timeout=10).nodes


def test_a_web_site_cannot_read_the_page_under_its_own_name(cluster):
    connection = http.client.HTTPConnection(cluster.add().http_addr, timeout=5)

    connection.request("GET", "/", headers={"Host": "example.org"})

    assert connection.getresponse().status == 403
    connection.close()


@pytest.mark.system
def test_a_token_is_not_sent_in_clear_beyond_loopback(cluster):
    node, host = cluster.add(host=cluster.network.add_host()), cluster.network.add_host()

    def ls(**env):
        words = (BINARY, "ls", "--addr", node.tcp_addr)
        process = cluster.spawn("ls", *words, enter=host.enter, env={"TPUCACHE_TOKEN": "x", **env})
        return process.wait(), process.log()

    code, said = ls()

    assert code != 0 and "TPUCACHE_CA_FILE" in said
    assert ls(TPUCACHE_INSECURE=1)[0] == 0
