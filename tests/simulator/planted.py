"""Shows that the simulator catches known faults, by planting each in a copy of the source.

One build has them all, and the variable PLANTED turns one on. Arguments go to `cargo build`.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "target/planted"
SEEDS = 200


@dataclass(frozen=True)
class Edit:
    """In `file`, `old` becomes `new`, in which ON stands for whether the fault is turned on."""

    file: str
    old: str
    new: str


@dataclass(frozen=True)
class Plant:
    what: str
    struck_by: str
    edits: list[Edit]


LATER_EPOCH_WINS = [
    Edit(
        "core/src/greeting.rs",
        "let is_junior = rank(self) < rank(other);",
        "let is_junior = if ON { rank(self).2 < rank(other).2 } else { rank(self) < rank(other) };",
    ),
    Edit(
        "node/src/cluster/luggage.rs",
        "if all.weight() == 0 {",
        "if ON || all.weight() == 0 {",
    ),
]

PLANTS = [
    Plant("a wiped founder's epoch wins by its number", "wiped-founder", LATER_EPOCH_WINS),
    Plant("a restore drill's epoch wins by its number", "restore-drill", LATER_EPOCH_WINS),
    Plant(
        "entries expire by the leader's wall clock",
        "wrong-clock",
        [
            Edit(
                "core/src/catalog/state.rs",
                "listing.unused_at(",
                "if ON { return now.since(listing.used); } listing.unused_at(",
            )
        ],
    ),
    Plant(
        "voters that stop together take the quorum along",
        "sigterm",
        [
            Edit(
                "core/src/leader/voters.rs",
                "= rescue(leader, roster) {",
                "= rescue(leader, roster).filter(|_| !ON) {",
            )
        ],
    ),
    Plant(
        "objects that vanish from the bucket are not written again",
        "vanishing-objects",
        [
            Edit(
                "node/src/leader/bucket/audit.rs",
                "for missing in Vec::from_iter(unseen.into_values())",
                "for missing in Vec::from_iter(unseen.into_values().filter(|_| !ON))",
            )
        ],
    ),
    Plant(
        "a cluster expires what another uses",
        "neighbour",
        [
            Edit(
                "node/src/leader/bucket/expiry.rs",
                "found.iter().map(lasts)",
                "found.iter().filter(|_| !ON).map(lasts)",
            )
        ],
    ),
    Plant(
        "the old catalog is dropped before the new one has arrived",
        "recovery",
        [
            Edit(
                "node/src/cluster/moves.rs",
                "let encoded = snapshot.snapshot.clone();",
                "if ON { let empty = Destination { cluster, epoch, lineage, snapshot: None };"
                " switch.enter(switch.prepare(empty).await?).await?;"
                " self.epochs.parts.replica.advance(None, std::mem::take); return Ok(()); }"
                " let encoded = snapshot.snapshot.clone();",
            )
        ],
    ),
    Plant(
        "a restarted voter forgets its promise",
        "swift-succession",
        [
            Edit(
                "node/src/raft/log.rs",
                "let (orders, queue)",
                "contents.vote.iter_mut().for_each(|it| it.committed &= !ON); let (orders, queue)",
            )
        ],
    ),
    Plant(
        "only 50,000 answers are remembered",
        "rush",
        [Edit("core/src/protocol.rs", "500_000", "if ON { 50_000 } else { 500_000 }")],
    ),
    Plant(
        "a hung disk goes unnoticed",
        "hung-disk",
        [Edit("core/src/node/health.rs", "= has_overdue ||", "= (has_overdue && !ON) ||")],
    ),
    Plant(
        "a job waits for a download however slow it is",
        "crawling-bucket",
        [Edit("node/src/transfers/downloads.rs", "if !wait.goes_on(", "if !ON && !wait.goes_on(")],
    ),
    Plant(
        "a leader that cannot be dialled keeps its votes",
        "closed-port",
        [
            Edit(
                "node/src/peers/reach.rs",
                "if answers { 0 }",
                "if answers || ON { 0 }",
            )
        ],
    ),
    Plant(
        "a blob is not synced",
        "power-cut",
        [
            Edit(
                "node/src/store/admit.rs",
                "file.sync(file.stat()?.size)",
                "(if ON { Ok(()) } else { file.sync(file.stat()?.size) })",
            )
        ],
    ),
    Plant(
        "a read is not checked",
        "bit-rot",
        [
            Edit(
                "node/src/store/file.rs",
                "!self.outline.verifies(",
                "!ON && !self.outline.verifies(",
            )
        ],
    ),
    Plant(
        "a local hit asks the leader",
        "partition",
        [
            Edit(
                "node/src/calls/read.rs",
                "let wait = |entry: &Entry| {",
                "if ON { self.uplink.require_leader(patience).await?; }"
                " let wait = |entry: &Entry| {",
            )
        ],
    ),
    Plant(
        "a full store evicts without regard to shares",
        "greed",
        [
            Edit(
                "core/src/eviction/fairness.rs",
                "(times - 1.0).max(0.0)",
                "if ON { 0.0 } else { (times - 1.0).max(0.0) }",
            )
        ],
    ),
]


def planted_sources() -> dict[str, str]:
    """The files that change, each with its new text. Fails if the source has moved on."""
    numbers: dict[Edit, list[str]] = {}
    for number, plant in enumerate(PLANTS):
        for edit in plant.edits:
            numbers.setdefault(edit, []).append(f'Ok("{number}")')
    sources: dict[str, str] = {}
    for edit, names in numbers.items():
        text = sources.get(edit.file) or (ROOT / edit.file).read_text()
        if text.count(edit.old) != 1:
            raise LookupError(f"{edit.file} must have {edit.old!r} once")
        is_on = f'matches!(std::env::var("PLANTED").as_deref(), {" | ".join(names)})'
        sources[edit.file] = text.replace(edit.old, edit.new.replace("ON", is_on))
    return sources


def build(flags: list[str]) -> Path:
    planted = planted_sources()
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    # The wheel's link to the program leads nowhere until that is built.
    for name in filter(lambda name: (ROOT / name).is_file(), tracked):
        contents = planted[name].encode() if name in planted else (ROOT / name).read_bytes()
        copy = COPY / name
        # A file that is left alone is not compiled again.
        if not copy.exists() or copy.read_bytes() != contents:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(contents)
    # In the usual target directory, cargo would later take this build for that of the real source.
    target = ("--release", "--package", "tpucache-simulator", "--target-dir", "target")
    subprocess.run(["cargo", "build", *target, *flags], cwd=COPY, check=True)
    return COPY / "target/release/tpucache-simulator"


def catch(simulator: Path, number: int, plant: Plant) -> str | None:
    """The first violation that the fault causes, on a seed that passes without it."""
    command = [str(simulator), f"--only={plant.struck_by}"]
    env = os.environ | {"PLANTED": str(number)}
    run = subprocess.run([*command, "--first=1", f"--seeds={SEEDS}"], env=env, capture_output=True)
    found = re.search(r"seed (\d+) fails: .* is broken: .*", run.stdout.decode())
    if found and subprocess.run([*command, f"--seed={found[1]}"], capture_output=True).returncode:
        raise AssertionError(f"seed {found[1]} of {plant.struck_by} fails with nothing planted")
    return found and found[0]


def main() -> int:
    simulator, missed = build(sys.argv[1:]), 0
    for number, plant in enumerate(PLANTS):
        finding = catch(simulator, number, plant)
        missed += finding is None
        print(f"{plant.what}:\n  {finding or 'NOT CAUGHT'}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
