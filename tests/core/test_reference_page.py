from pathlib import Path

from tailwise.augment.views import AugmentConfig
from tailwise.core.settings import Settings
from tailwise.sources.features import NoiseConfig
from tailwise.training.recipe import EngineConfig, Recipe

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


def test_the_page_gives_every_setting_with_its_default():
    defaults = {"augment": AugmentConfig(), "noise": NoiseConfig(), "train": Recipe(), "engine": EngineConfig()}
    rows = [line.split("|")[1:3] for line in PAGE.read_text(encoding="utf-8").splitlines() if line.startswith("| `")]
    documented = {}
    for keys, values in rows:
        keys, values = keys.replace("`", "").strip().split(", "), values.strip().split(", ")
        if keys[0].partition(".")[0] in defaults:
            documented |= dict(zip(keys, values * (len(keys) // len(values)), strict=True))
    settings = Settings(documented)
    assert {section: settings.apply(section, config) for section, config in defaults.items()} == defaults
    assert documented.keys() == settings.resolved.keys()
