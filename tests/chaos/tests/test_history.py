"""The history's file keeps calls that never returned, and refuses what is not a history."""

from contextlib import closing

import pytest

from chaos import history
from chaos.history import CUT_OFF, Call, Journal


def test_a_call_is_on_file_before_it_returns(tmp_path):
    file = tmp_path / "history"
    with closing(Journal(file, "client")) as journal:
        call = journal.write(Call(start=1, op="get", subject="k", nodes=["n1"]))
        assert [call.outcome for call in history.read(file).calls] == [CUT_OFF]
        call.end, call.outcome, call.result = 2, "ok", {"value": None}
        journal.write(call)
    assert history.read(file).calls == [call]


@pytest.mark.parametrize("line", ["INFO ready", "7", "{}", '{"event": "Call"}'])
def test_a_line_that_is_no_event_is_named(tmp_path, line):
    file = tmp_path / "history"
    file.write_text(line + "\n")
    with pytest.raises(ValueError, match=r"line 1 of .* is not an event"):
        history.read(file)
