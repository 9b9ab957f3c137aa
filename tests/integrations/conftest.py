import os
from pathlib import Path

import pytest

from tests.docs.pages import harness_commands


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Returns the folder of programs of another harness's own environment, and works elsewhere."""
    if not (root := os.environ.get("LIBERO_RIG_TEST_ENVIRONMENTS")):
        pytest.skip("`make test-integration` makes the environments that this needs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    # They have neither libero-rig nor LIBERO.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return lambda name: Path(root, name, "bin")


def under_exec(program):
    """The command of this program that the manual gives to `exec`."""
    lines = [words for words in harness_commands() if "--" in words]
    (words,) = (w[w.index("--") + 1 :] for w in lines if w[w.index("--") + 1] == program)
    return words
