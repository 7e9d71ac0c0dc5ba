import random
import signal
import sys

import numpy as np
import pytest

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def seed_global_generators(seed):
    random.seed(seed)
    np.random.seed(seed)  # what random_state=None draws from
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="seeds whatever a test leaves unseeded")


def pytest_collectstart(collector):
    seed_global_generators(collector.config.getoption("seed"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A test, and any fixture built for it, gets the same draws on every run."""
    seed_global_generators(item.config.getoption("seed"))
