"""The recipe that each published figure was trained with, as settings on top of the ACR paper's."""

from dataclasses import asdict
from typing import Any, NamedTuple

from tailwise.bench.cells import Cell
from tailwise.learners.on_features import FEATURE_RECIPE
from tailwise.learners.tuned import TUNING_RECIPE
from tailwise.training.presets import PRESETS, PUBLISHED_NORM_MOMENTA

# The DASO paper's, from which the baselines of Tables 1 to 3 come.
DASO = {
    "train.schedule": "constant",
    "train.decay_biases": True,
    "train.pool_batch": 128,
    "train.strong_views": 1,
    "train.labeled_in_pool": False,
    "train.average_warmup": True,
    "train.average_buffers": True,
    "train.norm_momentum": 0.1,
}
DASO_SUPERVISED = DASO | {"train.rate": 0.1, "train.schedule": "drops", "train.warmup": 0.025}
# DARP's and CoSSL's, behind Table 4. Their weights shrink by 4e-5 a step, which is this rate times this decay.
ADAM = {
    "train.optimizer": "adamw",
    "train.rate": 0.002,
    "train.weight_decay": 0.02,
    "train.decay_biases": True,
    "train.schedule": "constant",
    "train.weak_gradients": False,
    "train.average_buffers": True,
    "train.norm_momentum": 0.1,
    "augment.padding": "zeros",
    "augment.operations": 3,
    "augment.chance": 1.0,
}
WIDE_RESNET_NORMS = {"train.norm_momentum": 0.001}  # in the programs of CoSSL, TRAS and CDMAD, unlike DARP's
SIMPRO = {"train.steps": 43_000, "train.rate": 0.17, "train.pool_batch": 512, "train.labeled_in_pool": False}
SIMPRO_BY_DATASET: dict[str, dict[str, Any]] = {
    "cifar100": {"simpro.tau": 1.0, "train.threshold": 0.2},
    "stl10": {"train.pool_batch": 1024, "simpro.pool_ratio": 16},
    "imagenet127": {
        "train.steps": 250_000,
        "train.rate": 0.01,
        "train.labeled_batch": 32,
        "train.pool_batch": 64,
        "simpro.pool_ratio": 2,
        "simpro.tau": 1.0,
        "train.threshold": 0.2,
    },
}
CPE = {
    "train.steps": 262_144,
    "train.pool_batch": 128,
    "train.strong_views": 1,
    "train.labeled_in_pool": False,
    "augment.operations": 3,
    "augment.chance": 1.0,
}
CPE_CIFAR100 = {"cpe.medium_from": 0.35, "cpe.tail_from": 0.7}
CDMAD = ADAM | WIDE_RESNET_NORMS | {"train.rate": 0.0015, "train.labeled_batch": 32}


class Named(NamedTuple):
    name: str
    network: str
    settings: dict[str, Any]  # those of parts that a method lacks are passed over

    def on(self, model: str | None) -> "Named":
        """A published recipe on the user's network, if there is one."""
        network = model or self.network
        norms = {"train.norm_momentum": PUBLISHED_NORM_MOMENTA[network]} if network in PUBLISHED_NORM_MOMENTA else {}
        return Named(self.name, network, self.settings | norms)


def paper_recipe(cell: Cell) -> Named:
    """The ACR paper's own, for any method."""
    if cell.dataset == "imagenet127":  # its test set is long-tailed too
        return Named("ACR", "resnet50", {"acr.tau": 0.5})
    return Named("ACR", "wrn-28-2", {"train.labeled_in_pool": cell.dataset != "stl10"})


def preset_recipe(name: str, steps: int, num_classes: int, pool_size: int) -> Named:
    """One of `fit`'s."""
    preset = PRESETS[name]
    network = preset.network_for(steps, num_classes, pool_size)
    return Named(name, network, _as_settings("train", preset.recipe) | _as_settings("augment", preset.augment))


def feature_recipe() -> Named:
    """That of `fit --mode probe`. A step takes about a millisecond, which compiling would never repay."""
    return Named("features", "", _as_settings("train", FEATURE_RECIPE) | {"engine.compile": "off"})


def tuning_recipe() -> Named:
    """That of `fit --mode tune`. A pass of the backbone over the test set can cost as much as a hundred steps."""
    return Named("tuning", "", _as_settings("train", TUNING_RECIPE) | {"bench.evaluations": 1})


def _as_settings(section: str, config: Any) -> dict[str, Any]:
    return {f"{section}.{key}": value for key, value in asdict(config).items()}


def published_recipe(cell: Cell, parts: set[str], uses_pool: bool) -> Named:
    """The one behind the figure that is in print for these parts. A new method gets the baselines'."""
    own = paper_recipe(cell)
    if "acr" in parts:
        return own._replace(network="wrn-28-8") if cell.dataset == "cifar100" else own
    if "simpro" in parts:
        return Named("SimPro", own.network, SIMPRO | SIMPRO_BY_DATASET.get(cell.dataset, {}))
    if "cpe" in parts:
        return Named("CPE", own.network, CPE | CPE_CIFAR100 if cell.dataset == "cifar100" else CPE)
    if "cdmad" in parts:
        return Named("CDMAD", own.network, CDMAD | {"train.weight_decay": _cdmad_decay(cell)})
    if cell.dataset == "imagenet127" or parts & {"cossl", "tras", "crt"}:
        norms = WIDE_RESNET_NORMS if parts & {"cossl", "tras"} else {}
        return Named("Adam", own.network, ADAM | norms | {"train.labeled_in_pool": "tras" not in parts} | _tuned(cell))
    return Named("DASO", own.network, DASO | _tuned(cell) if uses_pool else DASO_SUPERVISED)


def _cdmad_decay(cell: Cell) -> float:
    large = cell.dataset in ("stl10", "imagenet127") or cell.pool == "uniform"  # 30,000 images or more
    return 0.01 if large else 0.08 if cell.dataset == "cifar100" else 0.04


def _tuned(cell: Cell) -> dict[str, Any]:
    """What the baselines' authors chose knowing the pool's mix."""
    return {
        "darp.pool_mix": "labeled" if cell.matched else "estimate",
        "darp.refresh_every": 500 if cell.dataset == "imagenet127" else 10,
        "daso.mix_temperature": 1.5 if cell.matched and cell.dataset == "cifar10" else 0.3,
        "cossl.view": "weak" if cell.dataset == "imagenet127" else "strong",
    }
