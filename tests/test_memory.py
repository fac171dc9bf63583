import pytest

from graphirl import Transitions, irl, memory
from graphirl.errors import LimitError


def test_a_default_shrinks_to_the_container_and_a_choice_does_not(tmp_path, monkeypatch):
    (tmp_path / "small").write_text("4000\n")
    (tmp_path / "open").write_text("max\n")
    monkeypatch.setattr(memory, "_GROUP_LIMITS", list(tmp_path.iterdir()))
    assert memory.limit_here(2**30) == memory.limit_here(2**30, 2**30) == 3000
    assert memory.limit_here(100) == 100
    log = Transitions.from_paths([[*range(200), 0]])
    with pytest.raises(LimitError, match="memory_limit"):
        irl.fit(log)
    assert irl.fit(log, memory_limit=2**30).converged


def test_too_many_groups_are_refused_at_once():
    paths = [list(range(start, start + 90)) for start in range(0, 90_000, 90)]
    with pytest.raises(LimitError, match="finding 1,000 groups on 90,000 states"):
        irl.find_groups(paths, 1000)
