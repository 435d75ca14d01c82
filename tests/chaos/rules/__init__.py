"""The rules. Each module's `check` judges the calls that could have broken it, free of I/O."""

from . import (
    availability,
    compiles,
    copies,
    deadlines,
    fingerprints,
    provenance,
    removals,
    rounds,
    uids,
    writes,
)

RULES = {
    "provenance": provenance.check,
    "writes": writes.check,
    "copies": copies.check,
    "removals": removals.check,
    "uids": uids.check,
    "compiles": compiles.check,
    "fingerprints": fingerprints.check,
    "rounds": rounds.check,
    "deadlines": deadlines.check,
    "availability": availability.check,
}
