"""A put that waited is on two disks when it returns, and a lost copy is soon made again."""

from collections.abc import Iterator

from ..evidence import ENTRY_OPS, Evidence, Judgement
from ..history import Call, Sighting

RESTORED_WITHIN = 5.0


def check(evidence: Evidence) -> Iterator[Judgement]:
    timeline, sightings = evidence.timeline, evidence.history.sightings
    after_call = {sighting.call: sighting for sighting in sightings}
    calm_censuses = [
        census
        for census in sightings
        if not census.call
        and not timeline.trouble.touch(census.start - RESTORED_WITHIN, census.end)
    ]
    for calls in evidence.history.by_subject(*ENTRY_OPS):
        for write in filter(evidence.has_stored, calls):
            # Whatever may have ended the entry has taken its blobs along.
            ended = min(
                (
                    call.start
                    for call in calls
                    if call is not write
                    and (evidence.may_have_removed(call) or evidence.may_have_stored(call))
                    and timeline.last_effect(call) >= write.start
                ),
                default=float("inf"),
            )
            if write.op == "put" and (seen := after_call.get(write.id)) and seen.end < ended:
                yield from _on_return(evidence, write, seen)
            later = (c for c in calm_censuses if write.end + RESTORED_WITHIN <= c.start)
            if censuses := [census for census in later if census.end < ended]:
                yield _in_the_long_run(write, censuses)


def _on_return(evidence: Evidence, put: Call, seen: Sighting) -> Iterator[Judgement]:
    holders, timeline = seen.holders[put.args["value"]], evidence.timeline
    if not put.result["durable"]:
        if put.args["wait"] and timeline.is_calm(put):
            yield Judgement(put, "it did not wait for a second copy, with all nodes up")
    elif not timeline.wiped(None).touch(put.start, seen.end):
        yield Judgement(put, f"it is durable, but only on {holders}" if len(holders) < 2 else None)


def _in_the_long_run(write: Call, censuses: list[Sighting]) -> Judgement:
    for census in censuses:
        # With no copy there is nothing to restore from. Whether it may be lost is another rule.
        if len(holders := census.holders.get(write.args["value"], [])) == 1:
            return Judgement(write, f"at {census.start:.3f} it is still on {holders[0]} alone")
    return Judgement(write)
