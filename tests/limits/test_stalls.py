"""Clients that stall, in any number, neither starve the others nor take the node's memory."""

import select
import struct

import pytest

from harness import MIB, free_address, program, rpc, wait_until, within
from limits.bystander import PATIENCE, check_served
from limits.wire import PREFACE, framed
from programs.tensorflow_wire import MAIN, by_key, field

DOORS = pytest.mark.parametrize("door", ["addr", "tcp_addr"], ids=["socket", "tcp"])
GET_TPU_PROGRAM = "/tensorflow.tpu.TpuCompilationCacheService/GetTpuProgram"
LARGE = program("large", 16 * MIB)
HOT_PREFACE = b"tpucach1"


def start_upload(connection, key):
    header = next(rpc.upload(key, b"", size=MIB))
    return connection.call("Put", framed(header) + framed(rpc.messages().PutRequest(data=b"half")))


def await_hang_ups(connections, what, timeout=30):
    """Wait until the node has closed them all."""
    poll = select.poll()
    for connection in connections:
        poll.register(connection, select.POLLRDHUP)
    wait_until(lambda: len(poll.poll(0)) == len(connections), f"{what} are hung up on", timeout)


@DOORS
def test_uploads_that_stall_do_not_keep_others_out(capped, dial, door):
    (node,) = capped()
    connections = [dial(getattr(node, door)) for _ in range(4)]
    for number in range(600):
        start_upload(connections[number % 4], f"stalled {number}")
    wait_until(node.temporary_files, "the uploads have begun")

    check_served(node)

    assert len(node.temporary_files()) <= 256
    for connection in connections:
        connection.close()
    wait_until(lambda: not node.temporary_files(), "their drafts are gone")
    assert node.keys() == []


def test_an_upload_that_stalls_is_ended_even_if_nobody_needs_its_turn(node, dial):
    upload = start_upload(dial(node.tcp_addr), "stalled")

    wait_until(lambda: upload.ended, "the node gives up", 45)

    assert "sent nothing" in upload.details
    assert node.temporary_files() == []


@DOORS
def test_downloads_that_are_not_read_take_bounded_memory(capped, dial, door):
    (node,) = capped(memory=384 * MIB)
    node.client().put("large", LARGE)
    request = framed(rpc.messages().GetRequest(key={"prefix": "large"}))
    connections = [dial(getattr(node, door), window=1024) for _ in range(4)]
    calls = [connections[number % 4].call("Get", request, end=True) for number in range(600)]
    wait_until(lambda: all(call.answered for call in calls), "each has begun or been refused")

    check_served(node)


def test_responses_of_the_tensorflow_port_that_are_not_read_take_bounded_memory(capped, dial):
    address = free_address()
    (node,) = capped("--tf-listen", address, memory=640 * MIB)
    node.client().put("large", LARGE)
    request, connection = framed(by_key("large:0", MAIN)), dial(address, window=1024)
    calls = [connection.call(GET_TPU_PROGRAM, request, end=True) for _ in range(64)]
    wait_until(lambda: all(call.answered for call in calls), "each has begun or been refused")

    with within(PATIENCE):
        call = dial(address).call(GET_TPU_PROGRAM, request, end=True)
        wait_until(lambda: call.ended, "another client has its answer")

    assert call.messages() == [field(1, field(1, LARGE))], call.details


@pytest.mark.parametrize("method", ["Describe", "Claim", "Meet", GET_TPU_PROGRAM])
def test_large_messages_that_are_never_finished_take_bounded_memory(capped, dial, method):
    address = free_address()
    (node,) = capped("--tf-listen", address, memory=320 * MIB)
    address = address if method == GET_TPU_PROGRAM else node.tcp_addr
    all_but_a_byte = framed(bytes(4 * MIB - 64))[:-1]

    for _ in range(128):
        connection = dial(address)
        call = connection.call(method)
        if not connection.send(call, all_but_a_byte, patience=1) and not call.ended:
            break  # The node has stopped reading, which is a bound too.

    check_served(node)


OPENINGS = {
    "socket, silent": ("addr", b""),
    "socket, half a preface": ("addr", PREFACE[:9]),
    "socket, half a frame": ("addr", HOT_PREFACE + struct.pack("<I", 256 << 10) + b"half"),
    "socket, idle": ("addr", HOT_PREFACE),
    "tcp, silent": ("tcp_addr", b""),
    "tcp, half a preface": ("tcp_addr", PREFACE[:9]),
    "tcp, half a frame": ("tcp_addr", PREFACE + b"\0\0\x06\x04\0"),
    "peer, half a greeting": ("peer_addr", struct.pack(">I", 1000) + b"half"),
    "http, half a request": ("http_addr", b"GET /readyz HTTP/1.1\r\nHost: "),
}


@pytest.mark.parametrize("opening", OPENINGS)
def test_more_stalled_connections_than_descriptors_do_not_keep_others_out(
    cluster, capped, knock, opening
):
    (node,) = capped(descriptors=512)
    door, words = OPENINGS[opening]

    for _ in range(600):
        knock(getattr(node, door), words)

    check_served(node)
    with within(PATIENCE):
        cluster.start(1)
    assert "Too many open files" not in node.log()


def test_more_idle_hot_connections_than_threads_do_not_keep_others_out(capped, knock):
    (node,) = capped(memory=128 * MIB)  # 512 threads take about half of that.

    for _ in range(600):
        knock(node.addr, HOT_PREFACE)

    check_served(node)
    assert node.process.memory("Threads") // 1024 < 560


def test_what_never_gets_to_the_point_is_ended_even_if_nobody_needs_its_place(capped, dial, knock):
    tensorflow = free_address()
    (node,) = capped("--tf-listen", tensorflow)
    connections = [
        knock(getattr(node, door), words)
        for door, words in OPENINGS.values()
        if not words.startswith(HOT_PREFACE)
    ]
    connections += [knock(tensorflow, b""), knock(tensorflow, PREFACE[:9])]
    calls = [dial(node.tcp_addr).call(method) for method in ("Get", "Put", "Claim", "Meet")]
    calls.append(dial(tensorflow).call(GET_TPU_PROGRAM))

    await_hang_ups(connections, "connections that never made a call")
    wait_until(lambda: all(call.ended for call in calls), "calls without a request have ended")
