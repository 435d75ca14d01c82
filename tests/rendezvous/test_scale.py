"""Large groups, and many rounds."""

from harness import in_parallel

CROWD = """
import sys, tpucache
from concurrent.futures import ThreadPoolExecutor

first = int(sys.argv[1])
cache = tpucache.Client()

def count_in_order(values):
    return b"%d" % sum(value == rank.to_bytes(2) for rank, value in enumerate(values))

def meet(rank):
    value = rank.to_bytes(2)
    return cache.rendezvous("crowd", count_in_order, rank=rank, size=1024, value=value).decode()

print(*ThreadPoolExecutor(256).map(meet, range(first, first + 256)), sep="\\n")
"""


def test_1024_members_meet(cluster, trio):
    crowd = [cluster.worker(trio[number % 3], CROWD, 256 * number) for number in range(4)]

    assert [line for worker in crowd for line in worker.finish()] == ["1024"] * 1024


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
            disk = max(disk, *(node.disk_use() for node in trio))
        return memory, disk

    warm_memory, warm_disk = peaks(0, 6_000)
    memory, disk = peaks(6_000, 10_000)

    if_leaked = 10_000 * 2048
    assert memory - warm_memory < if_leaked / 2
    assert disk - warm_disk < if_leaked / 2
