"""The replicated fingerprint table answers as TensorFlow's own TpuFingerprintLookup does."""

import collections
import random
import subprocess

import pytest

import outside

OPERATIONS = 4000
EDGES = [0, 1, 2**31, 2**32 - 1, 2**32, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1]


def random_operations(rng):
    """Few enough numbers and values that they clash often, from all of the 64-bit range."""
    numbers = EDGES + [rng.getrandbits(64) for _ in range(100)]
    # Twins that differ only in the top bit, or only in the upper half, catch any narrowing.
    numbers += [number ^ mask for number in numbers for mask in (1 << 63, 0xFFFF << 32)]
    values = ["", " ", "x" * 1024, *(f"välue {rng.getrandbits(40)}" for _ in range(200))]
    for kind in rng.choices("KVLN", weights=(2, 4, 4, 1), k=OPERATIONS):
        operands = {"K": (numbers, numbers), "V": (numbers, values), "L": (numbers,), "N": ()}
        yield kind, *map(rng.choice, operands[kind])


def answer(table, operation):
    """In the words of stock_fingerprints."""
    match operation:
        case "K", key, intermediate:
            table.register_key(key, intermediate)
            return "ok"
        case "V", intermediate, value:
            return str(table.register_value(intermediate, value.encode())).lower()
        case "L", key:
            value = table.lookup(key)
            return "none" if value is None else value.decode()
    return str(len(table))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", [0, 1])
def test_random_operations_on_random_nodes_get_tensorflows_answers(cluster, seed):
    rng = random.Random(seed)
    operations = list(random_operations(rng))
    expected = subprocess.check_output(
        [outside.stock_tensorflow() / "stock_fingerprints"],
        input="".join(" ".join(map(str, operation)) + "\n" for operation in operations),
        encoding="utf-8",
        timeout=60,
    ).splitlines()
    tally = collections.Counter(expected)
    assert min(tally["true"], tally["false"], tally["none"]) > 100, "the operations are too tame"

    tables = [node.client().fingerprints for node in cluster.start(5)]

    for step, (operation, theirs) in enumerate(zip(operations, expected, strict=True)):
        assert answer(rng.choice(tables), operation) == theirs, f"step {step}: {operation}"
