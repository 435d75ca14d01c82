"""A download from the store goes on only while it is likely to beat the compile."""

import os

import pytest

from bucket.backed import await_followed, destroy, found
from bucket.stores import blob_name
from harness import MIB, program, wait_until, within

VALUES = {key: program(key, 4 * MIB) for key in "abcdef"}


def only_in_the_store(cluster, store, compile_seconds):
    (node,) = found(cluster, store)
    for key, value in VALUES.items():
        node.client().put(key, value, notes={"compile_seconds": str(compile_seconds)})
    await_followed(node)
    destroy(cluster)
    (node,) = found(cluster, store)
    await_followed(node)
    return node


def check_all_compile_in_time(node):
    cache = node.client()
    with within(10):
        for key, value in VALUES.items():
            assert cache.get_or_compile(key, lambda value=value: value, timeout=5) == value


def test_a_crawling_server_costs_a_job_ten_seconds_in_all(cluster, s3):
    node = only_in_the_store(cluster, s3, compile_seconds=0.1)

    s3.proxy.crawl(1)

    check_all_compile_in_time(node)


def test_a_folder_that_hangs_costs_a_job_ten_seconds_in_all(cluster, folder):
    node = only_in_the_store(cluster, folder, compile_seconds=0.1)

    for value in VALUES.values():
        folder.delete(blob_name(value))
        os.mkfifo(folder.path / blob_name(value))

    check_all_compile_in_time(node)
    assert node.client().put("other", b"value").created


def test_a_slow_download_that_beats_the_compile_is_waited_for(cluster, s3):
    node = only_in_the_store(cluster, s3, compile_seconds=300)

    s3.proxy.crawl(0.1)

    assert node.client().get_or_compile("a", pytest.fail) == VALUES["a"]
    wait_until(lambda: s3.proxy.downloaded > 4 * MIB, "it came from the store")
