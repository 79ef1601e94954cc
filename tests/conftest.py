import os
import sys
from pathlib import Path

import huggingface_hub.constants  # noqa: F401 (reads the environment now, before `_no_small_network` changes it)
import pytest
import torch
from tiny_backbone import tiny_small_network

from tailwise.learners.modes import auto
from tailwise.methods import registry

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    """Parallel workers, and the processes that tests start, inherit this."""
    if sys.platform == "darwin":  # the tests expect a processor's rounding, and a virtual Mac lists a GPU that fails
        os.environ.setdefault("TAILWISE_DEVICE", "cpu")
    if getattr(config.option, "numprocesses", None):  # or each would spin on every core
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference files and real images in ../shared are absent")
    return SHARED


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _no_small_network(request, tmp_path_factory, monkeypatch):
    """A default fit then stands on its frozen model, here and in any process that a test starts."""
    if not request.node.get_closest_marker("weights"):
        monkeypatch.setattr(auto, "_load", lambda *_: None)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path_factory.getbasetemp() / "no-hub"))


@pytest.fixture
def small_network(_no_small_network, monkeypatch):
    monkeypatch.setattr(auto, "_load", tiny_small_network)


@pytest.fixture
def forget_plugins():
    before = set(registry.registered())
    yield
    for name in set(registry.registered()) - before:
        del registry.registered()[name]


@pytest.fixture
def symlinks(tmp_path_factory):
    try:
        (tmp_path_factory.mktemp("links") / "link").symlink_to("nowhere")
    except OSError:
        pytest.skip("Windows allows links only in developer mode")


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and sys.platform == "win32":
        pytest.skip("needs what Windows lacks")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
