import pytest
from pictures import colour_folders
from tiny_backbone import tiny_backbone

import tailwise


@pytest.fixture(scope="session")
def colour_model(tmp_path_factory):
    """Tells red from green and blue."""
    root = tmp_path_factory.mktemp("colours")
    labeled = colour_folders(root / "labeled", dict.fromkeys(("red", "green", "blue"), 30), seed=99)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILWISE_CACHE", str(root / "cache"))
        return tailwise.fit(labeled, out=root / "run", model=tiny_backbone(root / "backbone"), img_size=28)
