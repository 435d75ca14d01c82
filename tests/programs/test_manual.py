"""The code on the manual's pages about the clients runs as it is printed."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import REPOSITORY, environment


def code(page, language):
    """All of a page's blocks in one language, joined."""
    text = (REPOSITORY / "docs" / page).read_text()
    blocks = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert blocks
    return "".join(blocks)


@pytest.mark.parametrize("address", ["tcp_addr", "addr"], ids=["tcp", "socket"])
def test_a_generated_client_puts_and_gets_an_entry(cluster, node, tmp_path, address):
    (tmp_path / "proto").symlink_to(REPOSITORY / "proto")
    with_our_python = {"PATH": f"{Path(sys.executable).parent}:{environment()['PATH']}"}
    subprocess.run(
        ["sh", "-ec", code("grpc.md", "sh")],
        cwd=tmp_path,
        env=environment(with_our_python),
        check=True,
    )
    (tmp_path / "example.py").write_text(code("grpc.md", "python"))

    printed = cluster.worker(None, tmp_path / "example.py", getattr(node, address)).finish()

    assert printed == code("grpc.md", "text").splitlines()
    assert node.client().lookup("example:1").executable == b"core 1" * 1_000_000


@pytest.mark.parametrize("page", ["tensorflow.md", "rendezvous.md"])
def test_the_python_examples_run(cluster, node, page):
    cluster.worker(node, code(page, "python")).finish()

    assert node.keys()


def test_the_first_python_example_runs(cluster, node):
    printed = cluster.worker(node, code("clients.md", "python") + "print(program)").finish()

    assert printed == ["b'an executable'"]
