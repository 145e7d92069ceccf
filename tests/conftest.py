import gc
import os
import signal

import matplotlib
import pytest
from hypothesis import settings
from matplotlib import pyplot

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=12, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# Compiling makes millions of small objects, and by default Python sweeps after every 700.
gc.set_threshold(100_000, 20, 50)
# Idle BLAS threads would spin on the core that the other worker needs. Workers inherit this.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def blank_pictures(monkeypatch):
    """A page's figures are built, but not laid out and drawn, which is most of their cost."""
    monkeypatch.setattr(pyplot.Figure, "savefig", lambda *arguments, **options: None)


@pytest.fixture
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and their children inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
