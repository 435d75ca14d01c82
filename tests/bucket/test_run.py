"""`run --object-store` returns once the uploads are done, or says what did not arrive."""

import os
import signal

import pytest

from bucket.s3 import BUCKET
from bucket.stores import blob_name, record_name
from cli.conftest import home
from cli.home import CONTAINER
from harness import BINARY, MIB, program, wait_until

__all__ = ["home"]


def putting(home, values):
    """A script that puts these, and exits with 5."""
    for key, value in values.items():
        (home.path / key).write_bytes(value)
    return "".join(f"tpucache put {key} ~/{key}; " for key in values) + "exit 5"


def objects(values):
    return {*map(record_name, values), *map(blob_name, values.values())}


@pytest.mark.parametrize(
    "enter", [(), pytest.param(CONTAINER, marks=pytest.mark.system)], ids=["host", "container"]
)
def test_all_has_arrived_when_it_returns(home, store, enter):
    home.env = store.env
    values = {f"step-{number}": os.urandom(12 * MIB) for number in range(6)}

    ran = home.run("--object-store", store.url, sh=putting(home, values), enter=enter, expect=5)

    assert (store.names(), ran.stderr) == (objects(values), "")


def test_a_slow_upload_is_waited_for(home, s3):
    home.env = s3.env
    values = {"step": os.urandom(4 * MIB)}
    s3.proxy.crawl(0.25)  # One request of 16 s or more.

    ran = home.run("--object-store", s3.url, sh=putting(home, values), expect=5, timeout=120)

    assert (s3.names(), ran.stderr) == (objects(values), "")


@pytest.mark.parametrize("fault", ["mistyped", "hung", "secret"])
def test_what_did_not_arrive_is_named_and_the_next_run_sends_it(home, s3, fault):
    home.env = dict(s3.env)
    values = {key: program(key) for key in ("step", "eval")}
    url = s3.url.replace(BUCKET, "no-such-bucket") if fault == "mistyped" else s3.url
    if fault == "hung":
        s3.proxy.hang()
    elif fault == "secret":
        home.env["AWS_SECRET_ACCESS_KEY"] = "not-the-secret"

    ran = home.run("--object-store", url, sh=putting(home, values), expect=5)

    problem, *rest = ran.stderr.splitlines()
    assert {"mistyped": "404", "hung": "within", "secret": "403"}[fault] in problem
    assert rest == [
        f"tpucache: {line}" for line in (f"2 entries did not reach {url}", "  eval", "  step")
    ]
    s3.proxy.mend()
    home.env = s3.env
    assert home.run("--object-store", s3.url, sh="true").stderr == ""
    assert s3.names() == objects(values)


def test_an_entry_that_was_evicted_before_its_upload_is_named(home, s3):
    home.env = s3.env
    s3.proxy.refuse()
    values = {key: os.urandom(MIB) for key in ("first", "second")}

    ran = home.run(
        "--object-store", s3.url, "--capacity=1500KB", sh=putting(home, values), expect=5
    )

    assert "2 entries did not reach" in ran.stderr and "first" in ran.stderr


def test_ctrl_c_ends_the_wait_and_not_the_report(home, s3):
    home.env = s3.env
    s3.proxy.hang()
    script = "echo | tpucache put step -; echo started $$; exit 5"
    run = home.start(BINARY, "run", "--object-store", s3.url, "sh", "-c", script)
    wait_until(lambda: not os.path.exists(f"/proc/{run.log().split()[-1]}"), "the command ends")

    run.signal(signal.SIGINT)

    assert run.wait(5) == 5 and "1 entry did not reach" in run.log()


def test_uploads_finish_although_the_node_was_killed(home, s3):
    home.env = s3.env
    s3.proxy.refuse()
    script = "echo | tpucache put step -; echo started; exec sleep 60"
    run = home.start(BINARY, "run", "--object-store", s3.url, "sh", "-c", script)

    home.close()
    s3.proxy.mend()

    assert run.stop() == -signal.SIGTERM
    assert s3.names() == objects({"step": b"\n"})


def test_the_store_is_remembered_until_it_is_given_as_none(home, folder):
    home.run(sh="echo | tpucache put before -")
    home.run("--object-store", folder.url, sh="true")
    home.await_no_node()
    home.run(sh="echo | tpucache put after -")
    assert folder.names("entries") == {record_name("before"), record_name("after")}

    home.run("--object-store", "none", sh="true")

    wait_until(lambda: home.ask("status")["object_store"] is None, "the store is let go")


@pytest.mark.parametrize("neighbour", ["run", "serve", "address"])
def test_beside_a_node_without_the_store_it_says_that_nothing_will_arrive(home, folder, neighbour):
    node = home.cluster.define()
    node.socket = node.data_dir / "tpucache.sock"
    home.run_until_told("never") if neighbour == "run" else node.start()
    flags = {"run": [], "serve": ["--data-dir", node.data_dir], "address": ["--addr", node.addr]}

    ran = home.run(*flags[neighbour], "--object-store", folder.url, sh="exit 5", expect=5)

    assert f"nothing will reach {folder.url}" in ran.stderr


def test_it_waits_for_a_served_node_that_has_the_store(home, s3):
    node = home.cluster.add("--object-store", s3.url, env=s3.env)
    values = {"step": os.urandom(MIB)}
    s3.proxy.crawl(0.1)

    ran = home.run(
        "--addr", node.addr, "--object-store", s3.url, sh=putting(home, values), expect=5
    )

    assert (s3.names(), ran.stderr) == (objects(values), "")
