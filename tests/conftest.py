import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.daemon import InnerDaemon
from tests.support.machine import Machine
from tests.support.mock_model import MockModel

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def machine(tmp_path):
    """A scratch user with a home of their own. The daemon starts on demand and is stopped afterwards."""
    with Machine(tmp_path) as scratch:
        yield scratch
        print(scratch.log())  # shown only when the test fails


@pytest.fixture(autouse=True)
def _scratch_environment(tmp_path, monkeypatch):
    """Code that runs inside the test process must not find the real home or a surrounding client."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith(("NEOSIAN", "CLAUDE", "XDG_", "GIT_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def model():
    with MockModel() as mock:
        yield mock


@pytest.fixture
def daemon(machine):
    """The machine's daemon, run in this process: its clock can be moved, and its tools called directly."""
    with InnerDaemon(machine) as inner:
        yield inner
