import shutil

import pytest

import libero_rig
from tests.run.support import SMALL, policy


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """An undisturbed run on one worker, which others are compared with. Don't change it."""
    folder = tmp_path_factory.mktemp("small") / "run"
    libero_rig.evaluate(policy("wander"), folder, workers=1, **SMALL)
    return folder


@pytest.fixture
def own_run(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "own")
