"""Training jobs that know nothing of tpucache start cold on one node, and warm on another."""

import pytest

from conformance import frameworks
from harness import REPOSITORY
from manual.pages import Page
from manual.reader import Reader

STEPS = 3

# A first run installs its framework.
pytestmark = pytest.mark.timeout(1800)

SLOW = (frameworks.nnx, frameworks.keras, frameworks.torchax, frameworks.maxtext)


@pytest.mark.parametrize(
    "framework", [frameworks.equinox, *(pytest.param(it, marks=pytest.mark.slow) for it in SLOW)]
)
def test_a_job_on_another_node_compiles_nothing_and_has_the_same_losses(cluster, framework):
    job = framework()
    _, first, second = cluster.start(3)

    plain, cold, warm = (
        job.run(cluster, node, STEPS, frameworks.LOG_COMPILES) for node in (None, first, second)
    )

    assert len(set(plain.losses)) == STEPS
    assert plain.losses == cold.losses == warm.losses
    assert cold.compiled
    assert warm.compiled == []


@pytest.mark.slow
def test_a_reader_can_follow_the_page_on_maxtext(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(frameworks.PACKAGE))
    page = Page(REPOSITORY / "docs/maxtext.md")
    reader = Reader(page, tmp_path, frameworks.maxtext().python)

    assert [reader.type(block.code, block.place) for block in page.blocks("sh")] == [[], []]
