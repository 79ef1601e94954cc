"""The two recipes for training from scratch."""

from dataclasses import dataclass

from tailwise.core.errors import UserError
from tailwise.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Preset:
    recipe: Recipe
    method: str
    network: str
    large_network: str | None = None  # takes over in runs of LONG_RUN steps or more

    def network_for(self, steps: float) -> str:
        return self.large_network if self.large_network and steps >= LONG_RUN else self.network


LONG_RUN = 12_000
LARGE_STEP_COST = 2.9  # of the fast recipe's large network, in steps of its small one

PRESETS = {
    "fast": Preset(
        recipe=Recipe(
            steps=6000,
            pool_batch=192,
            strong_views=1,
            labeled_view="strong",
            weak_gradients=False,
            labeled_in_pool=False,
            optimizer="muon",
            rate=0.035,
            head_rate=0.05,
            bias_rate=0.25,
            weight_decay=0.01,
            schedule="linear",
            average_decay=0.98,
            average_buffers=True,
            norm_momentum=0.05,
        ),
        method="quota",
        network="quick-6-64",
        large_network="quick-9-96",
    ),
    "paper": Preset(recipe=Recipe(), method="acr", network="wrn-28-2"),
}


def preset(name: str) -> Preset:
    if name not in PRESETS:
        raise UserError(f"--recipe must be {' or '.join(PRESETS)}, not {name!r}.")
    return PRESETS[name]
