"""What runs must share to be compared, and what one run is."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from tailwise.augment.views import AugmentConfig
from tailwise.bench.cells import Cell
from tailwise.bench.own_methods import is_built_in, source_digest
from tailwise.bench.recipes import Named, feature_recipe, paper_recipe, preset_recipe, published_recipe, tuning_recipe
from tailwise.core.errors import UserError
from tailwise.core.options import Options
from tailwise.core.settings import Overrides, Settings, setting
from tailwise.encoders.pretrained import SMALL
from tailwise.learners.tuned import TuneConfig
from tailwise.methods.composite import Parts, configure
from tailwise.methods.registry import SUPERVISED, TAILWIND, registered, resolve
from tailwise.methods.tailwind import TailwindConfig
from tailwise.sources.features import NoiseConfig
from tailwise.training.presets import PRESETS
from tailwise.training.recipe import EngineConfig, Recipe

RECIPES = (*PRESETS, "published")
SplitSeed = int | Literal["seed", "file"]


@dataclass(frozen=True, kw_only=True)
class BenchConfig:
    evaluations: int = setting(500, 1)  # on the test set, evenly spread; at most one for each entry of the log


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """None leaves a choice to the recipe. `overrides` are `--set` values, and one point of a `--grid`."""

    mode: Literal["scratch", "probe", "tune"] = "scratch"
    recipe: str = "paper"
    model: str | None = None
    img_size: int | None = None
    steps: int | None = None
    split_seed: SplitSeed = "seed"
    validation: bool = False  # score on images that are set aside from the training set, and never on the test set
    overrides: dict[str, str] = field(default_factory=dict)
    varied: tuple[str, ...] = ()  # the grid's keys, which name rows of one table

    @property
    def shared_overrides(self) -> list[str]:
        """Those that are no method's own, and that change what is computed."""
        own = {"engine", TAILWIND, *registered()}
        fixed = sorted(item for item in self.overrides.items() if item[0] not in self.varied)
        return [f"{key}={value}" for key, value in fixed if key.split(".")[0] not in own]

    @property
    def title(self) -> str:
        if self.mode != "scratch":
            how = "Cached features of" if self.mode == "probe" else "Tuning"
            words = [f"{how} the pretrained {self.model} at {self.img_size} pixels"]
        else:
            recipe = "each method's published recipe" if self.recipe == "published" else f"the {self.recipe} recipe"
            words = [f"From scratch, {recipe}", *[str(self.model)] * bool(self.model)]
        words += [f"{self.steps:,} steps"] if self.steps else []
        words += ["scored on validation images"] * self.validation
        splits: dict[SplitSeed, str] = {"seed": "each seed draws its own split", "file": "split in file order"}
        return "; ".join([*words, splits.get(self.split_seed, f"split seed {self.split_seed}"), *self.shared_overrides])

    @property
    def folder(self) -> str:
        """Readable where it can be. The digest stands for the rest of the title."""
        words = [self.recipe if self.mode == "scratch" else self.mode, Path(self.model or "").name[:40]]
        words += ["validation"] * self.validation
        words += [f"{self.steps}steps" if self.steps else "", hashlib.sha256(self.title.encode()).hexdigest()[:6]]
        return _file_name("-".join(filter(None, words)))


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """A run's settings, resolved."""

    recipe_name: str
    model: str
    parts: Parts
    recipe: Recipe
    views: Any  # AugmentConfig, or the features' noise
    engine: EngineConfig
    tailwind: TailwindConfig
    tune: TuneConfig
    bench: BenchConfig
    resolved: dict[str, Any]


@dataclass(frozen=True)
class RunSpec:
    protocol: Protocol
    cell: Cell
    method: str
    seed: int

    @property
    def split_seed(self) -> int | None:
        chosen = self.protocol.split_seed
        return self.seed if chosen == "seed" else None if chosen == "file" else chosen

    @property
    def combination(self) -> str:
        """Its parts, as the registry names them. Tailwind is outside the registry, and so has none."""
        return SUPERVISED if self.method == TAILWIND and self.protocol.mode != "scratch" else self.method

    @property
    def takes_steps(self) -> bool:
        """On cached features, Tailwind has a solver of its own."""
        return self.method != TAILWIND or self.protocol.mode != "probe"

    @property
    def label(self) -> str:
        """The row of a table: the method, with the overrides of its own parts and those of the grid that it has."""
        own = {part.name for part in resolve(self.combination)} | {self.method}
        varied = set(self.protocol.varied) & self.config().resolved.keys() if self.protocol.varied else set()
        overrides = sorted(self.protocol.overrides.items())
        return " ".join([self.method, *(f"{k}={v}" for k, v in overrides if k.split(".")[0] in own or k in varied)])

    @property
    def path(self) -> Path:
        return Path(self.protocol.folder, self.cell.name, _file_name(self.label), f"seed{self.seed}")

    def __str__(self) -> str:
        return f"{self.cell.name} {self.label} seed {self.seed}"

    def config(self, num_classes: int = 10, pool_size: int = 0) -> RunConfig:
        """The sizes only choose the fast recipe's network, so settings can be checked before any data is read."""
        protocol, named, mode = self.protocol, self._recipe(num_classes, pool_size), self.protocol.mode
        steps = {"train.steps": protocol.steps} if protocol.steps else {}
        settings = Settings(named.settings | protocol.overrides | steps)
        return RunConfig(
            recipe_name=named.name if self.takes_steps else "its own solver",
            model=protocol.model or named.network,
            parts=configure(self.combination, settings, pretrained=mode != "scratch", fast=protocol.recipe == "fast"),
            recipe=settings.apply("train", Recipe()),
            views=settings.apply("noise", NoiseConfig())
            if mode == "probe"
            else settings.apply("augment", AugmentConfig()),
            engine=settings.apply("engine", EngineConfig()),
            tailwind=settings.apply(TAILWIND, TailwindConfig()) if self.method == TAILWIND else TailwindConfig(),
            tune=settings.apply("tune", TuneConfig()) if mode == "tune" else TuneConfig(),
            bench=settings.apply("bench", BenchConfig()),
            resolved={
                k: v
                for k, v in settings.resolved.items()
                if self.takes_steps or k.startswith(("bench.", f"{TAILWIND}."))
            },
        )

    def _recipe(self, num_classes: int, pool_size: int) -> Named:
        protocol, parts = self.protocol, resolve(self.combination)
        if protocol.mode != "scratch":
            return feature_recipe() if protocol.mode == "probe" else tuning_recipe()
        if protocol.recipe == "published":
            names, uses_pool = {part.name for part in parts}, any(part.uses_pool for part in parts)
            return published_recipe(self.cell, names, uses_pool).on(protocol.model)
        if protocol.recipe == "paper":
            return paper_recipe(self.cell).on(protocol.model)
        steps = protocol.steps or Settings(protocol.overrides).apply("train", PRESETS[protocol.recipe].recipe).steps
        return preset_recipe(protocol.recipe, steps, num_classes, pool_size)

    def identity(self, config: RunConfig, data: str) -> dict[str, dict[str, Any]]:
        """What a run records about itself, and must repeat to be resumed or skipped."""
        run = {"protocol": self.protocol.title, "mode": self.protocol.mode, "cell": self.cell.name}
        run |= {"method": self.label, "recipe": config.recipe_name, "model": config.model}
        run |= {"scored_on": "validation"} if self.protocol.validation else {}
        plugins = {f"the plugin of {part.name}": source_digest(part) for part in config.parts if not is_built_in(part)}
        seeds = {"seed": self.seed, "split_seed": self.split_seed}
        return {"bench": run | seeds, "settings": config.resolved | plugins, "data": {"data": data}}


def make_protocol(
    *,
    mode: str = "scratch",
    recipe: str | None = None,
    model: str | None = None,
    img_size: int | None = None,
    steps: int | None = None,
    split_seed: str = "seed",
    validation: bool = False,
    overrides: Overrides = None,
) -> Protocol:
    """From the options as typed."""
    Options(mode="scratch", img_size=img_size, steps=steps)  # which checks their ranges
    given = {key: str(value).lower() for key, value in Settings(overrides).given.items()}
    if "train.steps" in given:
        raise UserError("Give the number of steps with --steps.")
    if not re.fullmatch(r"seed|file|\d+", split_seed):
        raise UserError(f"--split-seed is a number, `seed` for the training seed or `file`, not {split_seed!r}.")
    split: Any = int(split_seed) if split_seed.isdigit() else split_seed
    protocol = Protocol(
        recipe=recipe or "paper", model=model, steps=steps, split_seed=split, validation=validation, overrides=given
    )
    if mode == "probe" or mode == "tune":
        if recipe:
            raise UserError(f"--recipe is for --mode scratch. --mode {mode} has one recipe, which --set changes.")
        return replace(protocol, mode=cast(Any, mode), model=model or SMALL, img_size=img_size or 168)
    if mode != "scratch":
        raise UserError(f"--mode must be scratch, probe or tune here, not {mode!r}.")
    if img_size:
        raise UserError(f"From scratch, the size belongs to the cell: end its name with -{img_size}px.")
    if protocol.recipe not in RECIPES:
        raise UserError(f"--recipe must be one of {', '.join(RECIPES)}, not {recipe!r}.")
    return protocol


def parse_seeds(given: str | int | Iterable[int]) -> list[int]:
    """Numbers and ranges, as in 0,1,2 or 10-12."""
    text = ",".join(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else str(given)
    matches = [re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word.strip()) for word in text.split(",")]
    spans = [range(int(match[1]), int(match[2] or match[1]) + 1) for match in matches if match]
    if len(spans) < len(matches) or not all(0 < len(span) <= 1000 for span in spans):
        raise UserError(f"Cannot read {text!r} as seeds. Write them like 0,1,2 or 10-12.")
    return list(dict.fromkeys(seed for span in spans for seed in span))


def _file_name(text: str) -> str:
    return re.sub(r"[^\w+=.,-]", "_", text.replace(" ", ","))
