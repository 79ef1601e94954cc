"""Tailwind's settings. It is solved in closed form, by `learners.probe.tailwind`, and so is no part of the loop."""

from dataclasses import dataclass

from tailwise.core.settings import setting


@dataclass(frozen=True, kw_only=True)
class TailwindConfig:
    """tailwise's own, and the default in every mode but scratch. It needs a pretrained backbone."""

    rounds: int = setting(2, 1, 20, help="of pseudo-labeling and refitting the discriminant")
    power: float = setting(3.0, 1, help="a pseudo-label weighs its probability to this power")
    pool_labels: float = setting(
        8.0, 0.01, help="labels that a class's pseudo-labels can add up to, in the discriminant"
    )
    pool_weight: float = setting(0.3, 0, help="of a sure pool image beside a label, in the logistic head")
    shrinkage: float = setting(0.3, 0, help="of the covariance within classes")
    penalty: float = setting(10.0, 0.001, help="L2, of the logistic head")
    recentring: float = setting(0.5, 0, 1, help="how far the biases move to those that reproduce the pool's prior")
