"""What `make bench` writes into the manual, given made-up figures."""

import math
import shutil
from xml.etree import ElementTree

import pytest

from bench import manual, sections
from bench.row import Near, Never, Peer, Row, TimesFaster, Under, WithinTimes
from bench.timing import Paired, error_of_ratio
from harness import REPOSITORY


def method(scratch):
    """How it is done."""


SECTIONS = {"All": dict.fromkeys(("warm-start", "fan-out", "hit"), method)}
FAN_OUT = Row("at once", 4.2, "seconds", Peer("nginx", 3.5), WithinTimes(1.5), WithinTimes(1.1))
HIT = Row("a <hit>", 2e-5, "seconds", Peer("Valkey", 3e-5), TimesFaster(1), TimesFaster(2))


@pytest.fixture
def write(tmp_path):
    page = tmp_path / "performance.md"
    shutil.copy(REPOSITORY / "docs" / page.name, page)

    def write(results):
        manual.update(tmp_path, results, SECTIONS)
        return page.read_text()

    return write


def test_a_row_shows_its_peer_and_which_targets_it_missed(write):
    page = write({"fan-out": [FAN_OUT], "hit": [HIT]})

    assert "**1.20 times**" in page
    assert "| nginx: 3.5 s | 1.20x as long | within 1.5x: yes | within 1.1x: **no** |" in page
    assert "| 20 µs | Valkey: 30 µs | 1.50x as fast | as fast: yes | 2x: **no** |" in page
    assert "- `hit`: How it is done." in page


def test_the_page_opens_with_the_warm_start_and_shows_its_error(write, tmp_path):
    warm = Row("warm", 2, "seconds", Peer("a directory", 5), TimesFaster(1.5), error=0.012)
    write({"warm-start": [warm]})

    page = write({"fan-out": [FAN_OUT]})

    assert page.index("**2.50 times**") < page.index("**1.20 times**")
    assert "| 2.50x as fast ±1.2% | 1.5x: yes |" in page
    assert {"2 s", "5 s"} <= set(
        ElementTree.parse(tmp_path / "images/first-step.svg").getroot().itertext()
    )


def test_the_error_of_a_ratio_counts_only_the_noise_that_the_two_sides_do_not_share():
    shared = Paired([2, 4, 6], [1, 2, 3])
    apart = Paired([math.exp(0.1), math.exp(-0.1)], [1, 1])

    assert error_of_ratio([shared]) == 0
    assert error_of_ratio([apart]) == pytest.approx(0.1)
    assert error_of_ratio([shared, apart]) == pytest.approx(0.05)


def test_the_committed_page_is_what_its_figures_and_methods_give(tmp_path):
    docs = shutil.copytree(REPOSITORY / "docs", tmp_path / "docs")

    manual.update(docs, {}, sections.SECTIONS)

    for made in [*docs.glob("performance.*"), *docs.glob("images/*.svg")]:
        assert made.read_text() == (REPOSITORY / made.relative_to(tmp_path)).read_text()


def test_a_run_of_one_benchmark_keeps_the_figures_of_the_others(write):
    whole = write({"fan-out": [FAN_OUT, Row("elections", 0, "count", must=Never())], "hit": [HIT]})

    assert write({"hit": [HIT]}) == whole


def test_a_figure_stays_with_the_machine_that_measured_it(write, monkeypatch):
    monkeypatch.setattr(manual, "_machine", lambda: "2 cores")
    assert "with 2 cores ran every benchmark." in write({"fan-out": [FAN_OUT], "hit": [HIT]})

    monkeypatch.setattr(manual, "_machine", lambda: "8 cores")
    page = write({"hit": [HIT]})

    assert "with 2 cores ran `fan-out`." in page and "with 8 cores ran `hit`." in page


def test_the_charts_are_well_formed_and_show_the_figures(write, tmp_path):
    write({"fan-out": [FAN_OUT], "hit": [HIT]})

    def texts(name):
        return set(ElementTree.parse(tmp_path / "images" / name).getroot().itertext())

    assert {"at once", "4.2 s", "3.5 s"} <= texts("fan-out.svg")
    assert {"a <hit>", "20 µs", "30 µs"} <= texts("peers.svg")


@pytest.mark.parametrize(
    ("target", "met", "missed"),
    [
        (Under(3), 2.9, 3),
        (TimesFaster(2), 5, 5.1),
        (WithinTimes(1.5), 15, 15.1),
        (Near(0.15), 9, 8),
        (Near(0.15), 11, 12),
        (Never(), 0, 1),
    ],
)
def test_each_kind_of_target_can_be_met_and_missed(target, met, missed):
    rows = [Row("", figure, "seconds", Peer("", 10)) for figure in (met, missed)]

    assert [row.meets(target) for row in rows] == [True, False]
