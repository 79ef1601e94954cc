from contextlib import ExitStack

import pytest
from page_client import Client
from pictures import colour_folders
from tiny_backbone import tiny_backbone

import tailwise


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return {"model": tiny_backbone(tmp_path_factory.mktemp("backbone")), "img_size": 28}


@pytest.fixture
def pool(tmp_path):
    """A file's folder is its true class."""
    return colour_folders(tmp_path / "pool", {"red": 70, "green": 40, "blue": 20, "yellow": 6})


@pytest.fixture
def table(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def serve(pool, table, backbone):
    """Starts the page. Starting it again first stops the earlier one."""
    with ExitStack() as running:

        def serve(labeled=(), pool=pool, **options):
            running.close()
            page = tailwise.label(pool, labeled, out=table, no_browser=True, wait=False, **backbone | options)
            return Client(running.enter_context(page).address)

        yield serve
