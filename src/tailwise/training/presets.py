"""The two recipes for training from scratch."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tailwise.augment.views import AugmentConfig
from tailwise.training.recipe import Recipe

PUBLISHED_NORM_MOMENTA = {"resnet50": 0.1}  # every released program leaves this network at torch's default


class Size(NamedTuple):
    """A network, and the runs that it suits."""

    network: str
    step_cost: float = 1.0  # the time of a step, beside the preset's other networks
    least_steps: int = 0
    least_pool: int = 0  # a large network memorises the pseudo-labels of a small pool
    most_classes: float = math.inf


@dataclass(frozen=True, kw_only=True)
class Preset:
    recipe: Recipe
    augment: AugmentConfig
    method: str
    sizes: tuple[Size, ...]  # smallest first
    norm_momenta: dict[str, float] = field(default_factory=dict)  # of networks that do not take the recipe's

    def recipe_for(self, network: str | None) -> Recipe:
        return replace(self.recipe, norm_momentum=self.norm_momenta.get(str(network), self.recipe.norm_momentum))

    def network_for(self, steps: float, num_classes: int = 10, pool_size: int = 0, *, timed: bool = False) -> str:
        """The largest network that suits a run. If `timed`, `steps` is how many of the smallest fit a time limit."""
        first, *others = (size for size in self.sizes if num_classes <= size.most_classes)
        for size in reversed(others):
            affordable = steps * self.sizes[0].step_cost / size.step_cost if timed else steps
            if affordable >= size.least_steps and pool_size >= size.least_pool:
                return size.network
        return first.network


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
            mirror=True,
        ),
        # With a grey square in every view, a network learns smooth images by its edges, and fails on whole ones.
        augment=AugmentConfig(spared=0.125),
        method="quota",
        sizes=(
            Size("quick-6-32", 0.4, most_classes=20),
            Size("quick-6-64", 1.0, least_steps=4000),
            Size("quick-9-96", 2.9, least_steps=6500, least_pool=30_000),
        ),
    ),
    "paper": Preset(
        recipe=Recipe(),
        augment=AugmentConfig(),
        method="acr",
        sizes=(Size("wrn-28-2"),),
        norm_momenta=PUBLISHED_NORM_MOMENTA,
    ),
}
