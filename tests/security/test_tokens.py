"""What no token, a wrong token and the read token may do, over TCP and on the socket."""

import grpc
import pytest

import tpucache
from harness import cli, free_address, rpc, within

# Every call that is not named here must refuse the read token, so a new one is covered unasked.
READS = {
    "Get",
    "Describe",
    "DescribeJob",
    "Expect",
    "ListJobs",
    "Prefetch",
    "ReportRun",
    "List",
    "ListBlocks",
    "ListFingerprints",
    "LookupFingerprint",
    "CountFingerprints",
    "DescribeGroup",
    "Status",
    "Report",
    "ReportMisses",
    "Glance",
    "Flush",
    "Why",
    "Activity",
}
REFUSALS = {grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED}


@pytest.fixture(params=["addr", "tcp_addr"], ids=["socket", "tcp"])
def address(request, node):
    return getattr(node, request.param)


@pytest.fixture
def refused_calls(node, credentials, address):
    """The names of the service's calls that are refused to the bearer of some metadata."""
    ca = None if address == node.addr else credentials.ca_file.read_bytes()

    def refused(metadata):
        codes = {m.name: rpc.code_of(channel, m, metadata) for m in rpc.service().methods}
        assert grpc.StatusCode.UNAVAILABLE not in codes.values()
        return {name for name, code in codes.items() if code in REFUSALS}

    with rpc.channel(address, ca) as channel:
        yield refused


def test_every_call_needs_a_token(credentials, refused_calls):
    every_call, token = set(rpc.service().methods_by_name), credentials.token

    assert refused_calls(None) == every_call
    for wrong in ["wrong", "", token[:-1], token + "x", token.swapcase()]:
        assert refused_calls(rpc.bearer(wrong)) == every_call
    assert refused_calls(rpc.bearer(token)) == set()


def test_the_read_token_opens_nothing_but_the_reads(credentials, refused_calls):
    changes = set(rpc.service().methods_by_name) - READS

    assert refused_calls(rpc.bearer(credentials.read_token)) == changes


@pytest.mark.parametrize("token", [None, "wrong"])
def test_a_client_without_the_token_gets_nothing_and_compiles(node, address, token, caplog):
    cache = tpucache.Client(address, token)

    for call in [cache.get, cache.view, cache.remove, lambda key: cache.put(key, b"other")]:
        with pytest.raises(tpucache.PermissionDenied):
            call("key")
    assert cache.get_or_compile("key", lambda: b"compiled") == b"compiled"

    assert "token" in caplog.text
    assert node.client().get("key") == b"value"


def test_a_reader_hits_but_changes_nothing(node, credentials, address):
    cache = tpucache.Client(address, credentials.read_token)

    assert cache.get("key") == cache.view("key") == b"value"
    assert cache.get_or_compile("key", pytest.fail) == b"value"
    assert cache.get("missing") is None
    changes = [
        lambda: cache.put("new", b"value"),
        lambda: cache.remove("key"),
        lambda: cache.fingerprints.register_key(1, 2),
        lambda: cache.fingerprints.register_value(2, b"value"),
        lambda: cache.barrier("barrier", rank=0, size=2, timeout=5),
    ]
    for change in changes:
        with pytest.raises(tpucache.PermissionDenied):
            change()
    assert node.keys() == ["key"]


def test_a_reader_compiles_on_a_miss_and_holds_no_lease(node, credentials, address, caplog):
    reader = tpucache.Client(address, credentials.read_token)

    def compile():
        with node.client().claim("new", wait=False):  # Only a lease can be entered.
            return b"compiled"

    with within(10):
        assert reader.get_or_compile("new", compile) == b"compiled"

    assert node.keys() == ["key"]
    assert caplog.records, "it warns"


def test_the_command_line_takes_a_token_or_a_file(credentials, address):
    def run(*command, expect=0, **env):
        return cli(*command, "--addr", address, env=trust | env, expect=expect)

    trust = {"TPUCACHE_CA_FILE": credentials.ca_file}

    assert "TPUCACHE_TOKEN" in run("ls", expect=3).stderr
    assert "token" in run("rm", "key", TPUCACHE_TOKEN=credentials.read_token, expect=3).stderr
    assert "key" in run("ls", TPUCACHE_TOKEN_FILE=credentials.read_token_file).text
    run("rm", "key", TPUCACHE_TOKEN=credentials.token)


@pytest.mark.parametrize(
    "text",
    ["first\r\nsecond\r\n", "first\nsecond", "\n  first \t\n\nsecond\n\n", "\ufefffirst\nsecond\n"],
    ids=["CRLF", "no last newline", "blanks", "byte order mark"],
)
def test_a_token_file_may_be_saved_by_any_editor(cluster, credentials, text):
    credentials.token_file.write_bytes(text.encode())

    node = cluster.add(credentials=credentials)

    node.cli("put", "key", "-")
    for token in ["first", "second"]:
        assert tpucache.Client(node.addr, token).get("key") == b""
    for token in [None, ""]:
        with pytest.raises(tpucache.PermissionDenied):
            tpucache.Client(node.addr, token).get("key")


def test_a_node_does_not_start_on_an_empty_or_missing_token_file(cluster, credentials):
    node = cluster.define(credentials=credentials)

    for spoil in [lambda file: file.write_text("\n"), lambda file: file.unlink()]:
        spoil(credentials.token_file)
        assert str(credentials.token_file) in cli(*node.arguments, expect=3, timeout=20).stderr


def test_the_http_port_answers_probes_and_gives_away_no_key(node):
    node.client().put("confidential-model", b"value")

    assert node.answers("/healthz") and node.answers("/readyz")
    for path in ["/", "/metrics", "/healthz", "/readyz"]:
        assert "confidential-model" not in node.http(path)[1]


def test_the_tensorflow_port_is_no_way_round_the_tokens(cluster, credentials):
    address = free_address()
    cluster.add("--tf-listen", address, credentials=credentials)

    with rpc.channel(address) as channel:
        codes = {rpc.code_of(channel, method) for method in rpc.service().methods}

    assert codes == {grpc.StatusCode.UNIMPLEMENTED}
