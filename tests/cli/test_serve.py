"""`serve`: its flags and variables, and the starts that it refuses."""

import pytest

from harness import BINARY, cli, free_address, wait_until, within


def refusal(node, expect=3):
    """What `node` says as it declines to start."""
    return cli(*node.arguments, expect=expect, timeout=20).stderr


@pytest.mark.parametrize(
    ("spelling", "size"),
    [("500MB", 500 * 10**6), ("64MiB", 64 << 20), ("20Gi", 20 << 30), ("123456789", 123456789)],
)
def test_a_capacity_is_spelled_in_any_usual_way(cluster, spelling, size):
    assert cluster.add("--capacity", spelling).status()["capacity"] == size


@pytest.mark.parametrize("spelling", ["lots", "-1", "12 parsecs", ""])
def test_a_capacity_that_is_no_size_is_a_usage_error(cluster, spelling):
    assert "--capacity" in refusal(cluster.define(f"--capacity={spelling}"), expect=2)


def test_variables_stand_in_for_flags(cluster, node):
    listen, peer = free_address(), free_address()
    variables = {
        "TPUCACHE_NAME": "from-variables",
        "TPUCACHE_DATA_DIR": cluster.directory / "data",
        "TPUCACHE_SOCKET": cluster.directory / "variables.sock",
        "TPUCACHE_LISTEN": listen,
        "TPUCACHE_PEER_LISTEN": peer,
        "TPUCACHE_HTTP_LISTEN": free_address(),
        "TPUCACHE_JOIN": f"{free_address()},{node.peer_addr}",
        "TPUCACHE_CAPACITY": "1GiB",
        "TPUCACHE_FAILURE_DOMAIN": "slice-7",
        "TPUCACHE_STABLE": "1",
    }
    cluster.spawn("serve", BINARY, "serve", env=variables)

    member = wait_until(lambda: node.members().get("from-variables"), "the node has joined")

    assert (member["address"], member["failure_domain"]) == (peer, "slice-7")
    assert member["stable"]
    wait_until(lambda: cli("status", "--addr", listen, expect=None).code == 0, "it serves")
    status = cli("status", "--json", "--addr", f"unix://{variables['TPUCACHE_SOCKET']}").json()
    assert status["capacity"] == 1 << 30
    assert (cluster.directory / "data" / "format").exists()


def test_every_flag_has_a_variable():
    sections = cli("serve", "--help").text.split("\n      --")[1:]
    flags = {section.split()[0]: section for section in sections}

    assert {"data-dir", "advertise", "tls-dir", "insecure"} <= flags.keys()
    for flag, description in flags.items():
        assert f"TPUCACHE_{flag.upper().replace('-', '_')}" in description


@pytest.mark.parametrize("port", ["tcp_addr", "peer_addr", "http_addr"])
def test_a_taken_port_is_named(cluster, node, port):
    second = cluster.define()
    setattr(second, port, getattr(node, port))

    message = refusal(second)

    assert getattr(node, port) in message and "in use" in message


@pytest.mark.parametrize("path", ["data_dir", "socket"])
def test_a_data_directory_or_socket_in_use_is_left_to_its_node(cluster, node, path):
    node.client().put("key", b"value")
    second = cluster.define(join=[])
    setattr(second, path, getattr(node, path))

    message = refusal(second)

    assert str(getattr(node, path)) in message
    assert node.status()["name"] == node.name
    assert node.client().get("key") == b"value"


def test_a_file_where_the_socket_belongs_is_not_deleted(cluster):
    node = cluster.define()
    node.socket.write_text("precious")

    assert str(node.socket) in refusal(node)
    assert node.socket.read_text() == "precious"


def test_hits_outlive_a_stop(node):
    node.client().put("key", b"value")
    node.client().get("key")

    node.stop()

    assert node.start().cli("show", "key", "--json").json()["hits"] == 1


def test_a_socket_name_that_is_too_long_is_named(cluster):
    node = cluster.define()
    node.socket = cluster.directory / ("s" * 120)

    assert str(node.socket) in refusal(node)


def test_a_data_directory_of_a_newer_format_is_refused_untouched(node):
    node.client().put("key", b"value")
    node.stop()
    format_file = node.data_dir / "format"
    ours = format_file.read_text()
    format_file.write_text("tpucache 999\n")

    message = refusal(node)

    assert "999" in message and "newer" in message
    assert format_file.read_text() == "tpucache 999\n"
    format_file.write_text(ours)
    assert node.start().client().get("key") == b"value"


def test_a_folder_of_other_files_loses_none_by_being_named_as_the_data_directory(cluster):
    node = cluster.define()
    theirs = node.data_dir / "tmp" / "thesis.tex"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("precious")

    assert str(node.data_dir) in refusal(node)
    assert theirs.read_text() == "precious"


def test_a_node_that_has_found_no_cluster_yet_says_so_and_lets_workers_compile(cluster):
    cluster.define()
    joiner = cluster.add()

    assert joiner.answers("/healthz") and joiner.answers("/readyz")
    assert (joiner.status()["cluster"], joiner.status()["leader"]) == (None, None)
    with within(10):
        assert joiner.client().get_or_compile("key", lambda: b"compiled") == b"compiled"


@pytest.mark.parametrize("floor", ["100%", "-1%", "nan%", "%", "a lot"])
def test_a_floor_that_makes_no_sense_is_refused_with_the_forms_that_do(tmp_path, floor):
    refused = cli("serve", "--data-dir", tmp_path, f"--keep-free={floor}", expect=2)

    assert "10GiB" in refused.stderr and "20%" in refused.stderr
