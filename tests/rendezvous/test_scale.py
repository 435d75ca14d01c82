"""Large groups, and many rounds."""

import contextlib

import pytest

from harness import MIB, in_parallel
from rendezvous.members import await_ranks
from tpucache import InvalidArgument

CROWD = """
import sys, tpucache
from concurrent.futures import ThreadPoolExecutor

first, size, repeats = map(int, sys.argv[1:])
cache = tpucache.Client()

def count_in_order(values):
    return b"%d" % sum(value == rank.to_bytes(2) * repeats for rank, value in enumerate(values))

def meet(rank):
    value = rank.to_bytes(2) * repeats
    return cache.rendezvous("crowd", count_in_order, rank=rank, size=size, value=value).decode()

print(*ThreadPoolExecutor(256).map(meet, range(first, first + 256)), sep="\\n")
"""


def start_crowd(cluster, nodes, size, value_bytes):
    """Ranks 0 to 1,023, as 256 threads in each of four processes."""
    return [
        cluster.worker(nodes[number % 3], CROWD, 256 * number, size, value_bytes // 2)
        for number in range(4)
    ]


def test_1024_members_meet(cluster, trio):
    crowd = start_crowd(cluster, trio, size=1024, value_bytes=2)

    assert [line for worker in crowd for line in worker.finish()] == ["1024"] * 1024


def test_a_group_takes_64_mib_of_values_and_not_a_byte_more(cluster, trio):
    crowd = start_crowd(cluster, trio, size=1025, value_bytes=65_536)
    await_ranks(trio[0], *range(1024))

    def last(value):
        cache = trio[1].client()
        total = cache.rendezvous(
            "crowd", total_bytes, rank=1024, size=1025, value=value, timeout=60
        )
        return total.decode()

    def total_bytes(values):
        return b"%d" % sum(map(len, values))

    with pytest.raises(InvalidArgument, match=str(64 * MIB)):
        last(b"x")
    result = last(b"")

    assert result in ("1024", str(64 * MIB)), "whichever member ran its function"
    assert [line for worker in crowd for line in worker.finish()] == [result] * 1024


def test_ten_thousand_finished_rounds_leave_memory_and_disk_flat(trio):
    """Each round has a name, values and a result of its own, so keeping any of them would show.

    Both figures rise and fall as the log is compacted, so it is their peaks that are compared.
    """
    caches, groups, batch = [node.client() for node in trio], 10, 50

    def take_part(seat):
        first, group, rank = seat
        for round in range(first, first + batch):
            name = f"{group} {round}".ljust(2048)
            meet = caches[(group + rank) % 3].rendezvous
            result = meet(name, min, rank=rank, size=2, value=name.encode(), timeout=60)
            assert result == name.encode()

    def peaks(first, rounds):
        memory = disk = 0
        for start in range(first // groups, (first + rounds) // groups, batch):
            in_parallel(take_part, [(start, g, rank) for g in range(groups) for rank in (0, 1)])
            memory = max(memory, *(node.process.memory() for node in trio))
            disk = max(disk, *(disk_use(node) for node in trio))
        return memory, disk

    warm_memory, warm_disk = peaks(0, 6_000)
    memory, disk = peaks(6_000, 10_000)

    if_leaked = 10_000 * 2048
    assert memory - warm_memory < if_leaked / 2
    assert disk - warm_disk < if_leaked / 2


def disk_use(node):
    used = 0
    for file in node.data_dir.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            used += file.stat().st_blocks * 512
    return used
