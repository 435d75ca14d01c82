"""`put`, `get`, `rm`, `ls` and `status`, their exit statuses, and how they find the node."""

import subprocess

import pytest

from harness import BINARY, MIB, cli, environment, free_address, program

VALUE = program("step", 5 * MIB + 1)


def test_a_file_goes_in_and_comes_out(node, tmp_path):
    (tmp_path / "in").write_bytes(VALUE)
    (tmp_path / "out").write_bytes(b"overwritten")

    node.cli("put", "step", tmp_path / "in")
    got = node.cli("get", "step", "-o", tmp_path / "out")

    assert (tmp_path / "out").read_bytes() == VALUE
    assert got.stdout == b""
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize("address", ["addr", "tcp_addr"], ids=["socket", "tcp"])
def test_a_dash_is_stdin_or_stdout(node, address):
    env = {"TPUCACHE_ADDR": getattr(node, address)}
    for key, value in {"step": VALUE, "empty": b""}.items():
        cli("put", key, "-", stdin=value, env=env)
        assert cli("get", key, "-o", "-", env=env).stdout == value


def test_get_writes_to_a_device_without_replacing_it(node, tmp_path):
    node.cli("put", "key", "-", stdin=b"value")
    link = tmp_path / "stdout"
    link.symlink_to("/proc/self/fd/1")

    assert node.cli("get", "key", "-o", link).stdout == b"value"
    assert link.is_symlink()


def test_a_second_put_says_that_the_old_value_stays(node):
    first = node.cli("put", "key", "-", stdin=b"first")
    second = node.cli("put", "key", "-", stdin=b"second")

    assert "stays" in second.text + second.stderr
    assert "stays" not in first.text + first.stderr
    assert node.client().get("key") == b"first"


def test_a_failed_get_leaves_no_file_and_spares_an_old_one(node, tmp_path):
    old = tmp_path / "old"
    old.write_bytes(b"precious")

    for target in [tmp_path / "new", old]:
        assert "missing" in node.cli("get", "missing", "-o", target, expect=1).stderr
        cli("get", "key", "-o", target, "--addr", free_address(), expect=3)

    assert list(tmp_path.iterdir()) == [old]
    assert old.read_bytes() == b"precious"


def test_a_file_that_cannot_be_opened_is_named(node, tmp_path):
    node.client().put("key", b"value")
    nowhere = tmp_path / "no" / "such"

    assert str(nowhere) in node.cli("put", "other", nowhere, expect=3).stderr
    assert str(tmp_path) in node.cli("put", "other", tmp_path, expect=3).stderr
    assert str(nowhere) in node.cli("get", "key", "-o", nowhere, expect=3).stderr
    assert node.keys() == ["key"]


def test_rm_removes_one_key_or_all_under_a_prefix(node):
    for key in ["a", "a/1", "a/2", "ab", "b/a/1"]:
        node.client().put(key, b"value")

    node.cli("rm", "a")
    assert node.keys() == ["a/1", "a/2", "ab", "b/a/1"]
    node.cli("rm", "a", expect=1)
    node.cli("rm", "--prefix", "a/")
    assert node.keys() == ["ab", "b/a/1"]


def test_ls_lists_keys_uids_and_sizes_under_a_prefix(node):
    assert node.cli("ls", "--json").json() == []
    sizes = {"gpt/eval": 0, "gpt/step": 1234, "other": 5}
    uids = {key: node.client().put(key, bytes(size)).uid for key, size in sizes.items()}

    listed = node.cli("ls", "gpt/", "--json").json()

    assert [(entry["key"], entry["uid"], entry["size"]) for entry in listed] == [
        (key, uids[key], sizes[key]) for key in ["gpt/eval", "gpt/step"]
    ]
    table = node.cli("ls", "gpt/").text
    assert "gpt/eval" in table and "gpt/step" in table and "other" not in table


def test_ls_sends_no_control_characters_to_the_terminal(node):
    node.client().put("red\x1b[31m\nsecond line", b"value")

    table = node.cli("ls").text

    (line,) = (line for line in table.splitlines() if "second line" in line)
    assert "red" in line and "\x1b" not in table


def test_a_reader_that_leaves_early_causes_no_noise(node):
    node.client().put("step", VALUE)
    pipeline = ["sh", "-c", '"$0" get step -o - | head -c 10', BINARY]

    done = subprocess.run(pipeline, env=environment(node.client_env), capture_output=True)

    assert (done.stdout, done.stderr) == (VALUE[:10], b"")


def test_status_shows_the_cluster_as_each_node_sees_it(cluster):
    nodes = cluster.start(4)
    leader, *followers = cluster.voters()
    (mirror,) = cluster.mirrors()
    roles = {leader: "leader", mirror: "mirror"} | dict.fromkeys(followers, "voter")

    for node in nodes:
        status = node.status()
        assert (status["name"], status["role"]) == (node.name, roles[node])
        assert status["leader"] == leader.name
        assert set(status["voters"]) == {voter.name for voter in [leader, *followers]}
        assert {(member["name"], member["up"]) for member in status["nodes"]} == {
            (member.name, True) for member in nodes
        }
    text = mirror.cli("status").text
    assert all(word in text for word in ["leader", "voter", "mirror", *(n.name for n in nodes)])


def test_the_addr_flag_wins_over_the_variable(node):
    nobody = free_address()

    cli("status", "--addr", node.addr, env={"TPUCACHE_ADDR": nobody})
    assert nobody in node.cli("status", "--addr", nobody, expect=3).stderr


def test_an_entry_names_the_job_that_made_it(node):
    node.cli("put", "key", "-", stdin=b"value", env={"TPUCACHE_JOB": "nightly-gpt"})

    assert "nightly-gpt" in node.cli("ls", "--json").text


@pytest.mark.parametrize(
    "arguments",
    ["", "frobnicate", "put key", "get", "rm", "rm key --prefix p", "ls --bogus", "run"],
)
def test_wrong_usage_exits_with_two(arguments):
    refused = cli(*arguments.split(), env={"TPUCACHE_ADDR": free_address()}, expect=2)

    assert "Usage" in refused.stderr
