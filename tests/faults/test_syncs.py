"""A blob can be read before it is synced, but nothing is acknowledged on the strength of that."""

import blake3
import pytest

import tpucache
from harness import BINARY, Process, program, wait_until

pytestmark = pytest.mark.system

VALUE = program("step", 6000)


def restart_unable_to_sync(node, value, after="1us"):
    """Only the sync of this one blob fails."""
    digest = blake3.blake3(value).hexdigest()
    strace = (
        *("strace", "--daemonize", "--follow-forks", "--seccomp-bpf", "--output=/dev/null"),
        *("--trace=fdatasync", f"--inject=fdatasync:error=EIO:delay_enter={after}"),
        f"--trace-path={node.data_dir}/blobs/{digest[:2]}/{digest}",
    )
    node.kill()
    node.process = Process([*strace, BINARY, *node.arguments], node.log_file)
    node.wait_ready()


# A second is longer than a hot call waits, so the put is repeated while its first sync goes on.
@pytest.mark.parametrize("after", ["1us", "1s"])
def test_a_put_whose_sync_fails_is_an_error_and_leaves_its_key_free(node, after):
    restart_unable_to_sync(node, VALUE, after)
    cache = node.client()

    with pytest.raises(tpucache.Unavailable, match="disk failed"):
        cache.put("step", VALUE)

    assert (cache.get("step"), node.blob_files()) == (None, [])
    assert cache.put("step", b"another value").created


def test_a_copy_whose_sync_fails_is_no_second_copy_but_still_serves_its_worker(cluster):
    first, second = cluster.start(2)
    restart_unable_to_sync(second, VALUE)
    cluster.settle()

    assert first.client().put("other", b"another value").durable
    assert not first.client().put("step", VALUE).durable
    wait_until(lambda: "dropped a damaged blob" in second.log(), "the copy is dropped")
    assert second.client().get("step") == VALUE
