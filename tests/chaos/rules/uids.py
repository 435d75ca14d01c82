"""One uid, one key and one value. And one value, one uid: a put that is retried acts once."""

from collections.abc import Iterator

from ..evidence import Evidence, Judgement, unvarying


def check(evidence: Evidence) -> Iterator[Judgement]:
    calls = [call for call in evidence.history.calls if "uid" in call.result]
    yield from unvarying("one uid has two keys", ((c, c.result["uid"], c.subject) for c in calls))

    # A put that lost is told the winner's uid, but not its value.
    pairs = [
        (call, call.result["uid"], value)
        for call in calls
        if (value := call.args["value"] if call.result.get("created") else call.result.get("value"))
    ]
    yield from unvarying("one uid has two values", pairs)
    yield from unvarying("one put has two uids", ((call, value, uid) for call, uid, value in pairs))
