"""Under steady churn a node's disk and memory stay flat, whichever way its entries leave."""

import pytest

from harness import MIB, in_parallel, program, wait_until

CAPACITY = 2 * MIB
# Every entry has a key and notes of its own, so that keeping any trace of one would show.
KEY_BYTES, NOTE_BYTES, VALUE_BYTES = 4000, 12_000, 16_000
BATCH = 250
WARM_UP, ENTRIES = 15_000, 15_000


@pytest.mark.heavy
@pytest.mark.timeout(3600)
def test_disk_and_memory_stay_flat(cluster):
    """Both rise and fall as the log is compacted, so it is their peaks that are compared."""
    nodes = cluster.start(2, "--capacity", CAPACITY, "--time-to-live", "5s")
    caches = [node.client() for node in nodes]

    def live_and_die(number):
        """Most are evicted and then forgotten. Some are removed, and empty ones can only expire."""
        key, cache = program(f"key {number}", KEY_BYTES // 2).hex(), caches[number % 2]
        notes = {"origin": program(f"note {number}", NOTE_BYTES // 2).hex()}
        value = b"" if number % 10 == 0 else program(f"value {number}", VALUE_BYTES)
        cache.put(key, value, wait=False, notes=notes)
        assert caches[1 - number % 2].get(key) in (value, None)
        if number % 3 == 0:
            cache.pin(key)
            cache.remove(key)

    def peaks(numbers):
        memory = disk = 0
        for start in numbers[::BATCH]:
            in_parallel(live_and_die, range(start, start + BATCH), 8)
            memory = max(memory, *(node.process.memory() for node in nodes))
            disk = max(disk, *(node.disk_use() for node in nodes))
            # Steady means no faster than entries leave, however fast the machine is.
            wait_until(lambda: nodes[0].status()["entries"] < 3 * BATCH, "entries leave")
        print(f"{numbers}: {memory / MIB:.1f} MiB of memory, {disk / MIB:.1f} MiB of disk")
        return memory, disk

    warm_memory, warm_disk = peaks(range(WARM_UP))
    memory, disk = peaks(range(WARM_UP, WARM_UP + ENTRIES))

    assert memory - warm_memory < 20 * MIB < ENTRIES * (KEY_BYTES + NOTE_BYTES) / 3
    assert disk - warm_disk < 20 * MIB
    wait_until(lambda: not any(node.keys() or node.blob_files() for node in nodes), "all is gone")
