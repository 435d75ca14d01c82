"""Conflicting and repeated registrations, with leaders dying among them."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import rpc, wait_until
from tpucache import Client

RACERS = 6


def one_key(race, racer):
    return race, b"%d by %d" % (race, racer)


def one_value(race, racer):
    return race * RACERS + racer, b"%d" % race


@pytest.mark.parametrize("pair_of", [one_key, one_value])
def test_of_conflicting_pairs_exactly_one_is_told_true_though_leaders_die(cluster, trio, pair_of):
    """In each race, six racers on three nodes offer pairs that have a key or a value in common."""
    told = []  # For each race, each racer's answer.
    enough = threading.Event()
    start = threading.Barrier(RACERS, lambda: enough.is_set() or told.append({}), timeout=60)

    def run(racer):
        addresses = [trio[(racer + step) % 3].addr for step in range(3)]
        table = Client(",".join(addresses)).fingerprints
        for race in itertools.count():
            key, value = pair_of(race, racer)
            table.register_key(key, race * RACERS + racer)
            start.wait()
            if race == len(told):
                return
            told[race][racer] = table.register_value(race * RACERS + racer, value)

    def let_races_run():
        goal = len(told) + 30
        wait_until(lambda: len(told) > goal or any(r.done() for r in racers), "races are run")

    with ThreadPoolExecutor(RACERS) as pool:
        racers = [pool.submit(run, racer) for racer in range(RACERS)]
        try:
            for _ in range(2):
                let_races_run()
                leader = cluster.settle()
                leader.kill()
                let_races_run()
                leader.start()
        finally:
            enough.set()
        for racer in racers:
            racer.result()

    assert [sum(answers.values()) for answers in told] == [1] * len(told)
    offered = {pair_of(race, racer)[0] for race in range(len(told)) for racer in range(RACERS)}
    won = dict(pair_of(race, max(answers, key=answers.get)) for race, answers in enumerate(told))
    cluster.settle()
    for table in (node.client().fingerprints for node in trio):
        assert len(table) == len(told)
        assert {key: value for key in offered if (value := table.lookup(key))} == won


def test_a_retry_after_a_lost_reply_gets_its_first_answer_from_a_new_leader(cluster, trio):
    pb = rpc.messages()

    def register(node, request):
        with rpc.channel(node.tcp_addr) as channel:
            return rpc.stub(channel).RegisterValue(request, timeout=20).registered

    too_early, winner, rival = (
        pb.RegisterValueRequest(intermediate=10, value=value, request_id=os.urandom(16))
        for value in (b"too early", b"value", b"value")
    )
    assert not register(trio[0], too_early)
    trio[0].client().fingerprints.register_key(1, 10)
    assert not register(trio[1], too_early), "it would succeed now, had it not been answered"
    assert register(trio[0], winner)

    trio[0].kill()
    cluster.leader()

    assert register(trio[2], winner)
    assert not register(trio[2], rival)
