from pathlib import Path

import pytest
from hypothesis import settings

# Before a test imports MuJoCo itself.
import libero_rig.physics  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=2000)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow suites")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if "slow" in item.keywords])
        items[:] = [item for item in items if "slow" not in item.keywords]


@pytest.fixture
def outside_data():
    """Other people's demonstrations, frames and results, which the repository doesn't hold."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside data is not here")
    return folder
