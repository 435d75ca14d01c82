"""`agree_on` names the ranks that lowered something else, and what sets them apart."""

from harness import wait_until
from jax_plugin.processes import finish_all, warnings_of

PRELUDE = """
    import os, sys, tpucache.jax
    def check(lowered, **options):
        try:
            tpucache.jax.agree_on(lowered, **options)
            probe.say("agreed")
        except tpucache.Disagreement as error:
            probe.say(sorted(error.ranks_by_value.values()), *str(error).split())
        except tpucache.RendezvousTimeout as error:
            probe.say("missing", *error.missing_ranks)
"""


def test_all_ranks_of_a_job_learn_who_differs_and_in_what(jax, trio):
    program = f"""{PRELUDE}
    odd = probe.join_job() == 1
    everywhere = probe.across(jax.devices())
    check(probe.lower(0, everywhere))
    check(probe.lower(0))  # Each on its own device.
    check(probe.lower(int(odd), everywhere))
    check(probe.lower(0, probe.across(jax.devices()[:: -1 if odd else 1])))
    options = {{"xla_cpu_enable_fast_math": True}} if odd else None
    check(jax.jit(lambda x: x + 1, compiler_options=options).lower(everywhere))
    if odd:
        os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_math=true --xla_dump_to=/nowhere"
    check(probe.lower(0, everywhere))
    os.environ["XLA_FLAGS"] = ""
    jax.__version__ = "9.9" if odd else "1.1"
    check(probe.lower(0, everywhere))
    """
    outputs = jax.run_job(trio, program)

    assert outputs[0] == outputs[1] == outputs[2]
    same, local, *differences = outputs[0]
    assert same == local == "agreed"
    start = "[[0, 2], [1]] the processes differ in their "
    assert all(line.startswith(start) for line in differences)
    computation, *rest = (line.removeprefix(start) for line in differences)
    assert computation.startswith("program program: ranks 0, 2: jit_f0(float32[3, 2]) with digest")
    assert "rank 1: jit_f1(" in computation
    assert rest == [
        "devices devices: ranks 0, 2: 0, 2048, 4096 rank 1: 4096, 2048, 0",
        "options options: ranks 0, 2: not set rank 1: xla_cpu_enable_fast_math=True",
        "flags flags: ranks 0, 2: not set rank 1: --xla_cpu_enable_fast_math=true",
        "versions versions: ranks 0, 2: jax=1.1 rank 1: jax=9.9",
    ]


def test_jobs_that_share_a_cache_do_not_meet_each_other(jax, node):
    program = f"""{PRELUDE}
    probe.join_job()
    lowered = probe.lower(int(os.environ["NUMBER"]))
    probe.say("ready"); input()
    check(lowered)
    """
    one, other = (jax.start_job([node, node], program, NUMBER=number) for number in range(2))
    for worker in one + other:
        while worker.read_line(120) != "ready":
            pass

    for first in (one[0], other[0]):
        first.write_line()
    wait_until(lambda: len(node.status()["groups"]) == 2, "each job has a group")
    for second in (other[1], one[1]):
        second.write_line()

    assert finish_all(one + other) == [["agreed"]] * 4


def test_processes_outside_a_jax_job_give_their_own_ranks(jax, node):
    program = f"""{PRELUDE}
    rank = int(sys.argv[1])
    check(probe.lower(), name="pair", rank=rank, size=2)
    if rank == 0:
        check(probe.lower(), name="pair", rank=0, size=3, timeout=0.5)
    """
    outputs = finish_all([jax.start(node, program, rank) for rank in range(2)])

    assert outputs == [["agreed", "missing 1 2"], ["agreed"]]


def test_without_a_cache_it_warns_and_lets_the_job_go_on(jax, cluster):
    program = f"""{PRELUDE}
    check(probe.lower())  # One process has nobody to differ from.
    check(probe.lower(), rank=0, size=2)
    """
    workers = [jax.start(node, program) for node in (None, cluster.define())]

    assert finish_all(workers) == [["agreed", "agreed"]] * 2
    for worker in workers:
        (warning,) = warnings_of(worker)
        assert warning.startswith("agree_on")


def test_a_secret_in_the_flags_reaches_neither_the_other_ranks_nor_the_log(jax, trio):
    program = f"""{PRELUDE}
    os.environ["LIBTPU_INIT_ARGS"] = f"--upload_token=hunter{{probe.join_job()}} --plain=seen"
    check(probe.lower(0))
    """
    (said,), *_ = jax.run_job(trio, program)

    assert "upload_token=(hidden" in said and "hunter" not in said
    for node in trio:
        node.kill()  # Or a file could be renamed between the listing and the read.
        files = (file for file in node.data_dir.rglob("*") if file.is_file())
        assert not any(b"hunter" in file.read_bytes() for file in files)
