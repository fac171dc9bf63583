import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pytest

TUTORIALS = sorted((Path(__file__).parents[1] / "tutorials").glob("[0-9][0-9]_*.py"))


def test_tutorials_are_found():
    assert TUTORIALS


@pytest.mark.parametrize("tutorial", TUTORIALS, ids=lambda path: path.stem)
def test_tutorial_runs_and_writes_pictures(tutorial, tmp_path):
    run = subprocess.run(
        [sys.executable, "-W", "error", tutorial], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    pictures = list((tmp_path / "output").glob("*.png"))
    assert pictures
    for picture in pictures:
        assert matplotlib.image.imread(picture)[..., :3].std() > 0.01, f"{picture.name} is blank"
