"""A run in progress: its stages, its position in them, and what it can say about its rows."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tailwise.core import ranks
from tailwise.core.devices import autocast, inference_batch, seeded
from tailwise.core.errors import UserError
from tailwise.core.records import Stage, Task
from tailwise.encoders.image import mirror_mean
from tailwise.methods.composite import Method, Parts
from tailwise.sources.base import Source
from tailwise.stats.priors import normalise
from tailwise.stats.splits import Labels, Split
from tailwise.training import accelerate
from tailwise.training.batch_sampler import BatchLayout, BatchSampler, Draw
from tailwise.training.idle_losses import check_losses
from tailwise.training.recipe import EngineConfig, Recipe
from tailwise.training.step import TrainingStep
from tailwise.training.train_state import MethodModel, TrainState, seeded_model

SMALL_STAGE = 0.1  # a stage with less than this share of the work is not worth compiling


@dataclass(frozen=True, kw_only=True)
class Setup:
    """All that decides a run. `labels` belong to the source's first rows; the other rows are the pool."""

    source: Source
    labels: Labels
    make_encoder: Callable[[], nn.Module]  # a fresh encoder with a `width`; called under the run's seed
    parts: Parts
    recipe: Recipe
    engine: EngineConfig = EngineConfig()  # noqa: RUF009 (frozen)
    seed: int = 0
    pretrained: bool = False
    start_head: nn.Linear | None = None  # what every head starts as, instead of fresh weights
    random_layers: bool = False  # the encoder may have some, such as dropout, that use PyTorch's global generator
    checks_losses: bool = True  # off where a run repeats one that was checked, and would repeat its warnings

    @property
    def dtype(self) -> torch.dtype:
        return self.engine.dtype_on(self.source.device)

    def task(self, width: int) -> Task:
        recipe, rows = self.recipe, len(self.source)
        return Task(
            counts=torch.from_numpy(self.labels.counts).float(),
            width=width,
            num_rows=rows,
            pool_rows=range(0 if recipe.labeled_in_pool else len(self.labels), rows),
            steps=recipe.steps,
            labeled_batch=recipe.labeled_batch,
            pool_batch=recipe.pool_batch,
            threshold=recipe.threshold,
            pretrained=self.pretrained,
        )

    def model(self, stage_index: int) -> MethodModel:
        seed = int(np.random.SeedSequence((self.seed, stage_index)).generate_state(1)[0])
        model = seeded_model(self.make_encoder, self.parts, self.task, seed)
        if self.start_head is not None:
            for head in model.method.modules():
                if isinstance(head, nn.Linear) and head.weight.shape == self.start_head.weight.shape:
                    head.load_state_dict(self.start_head.state_dict())
        return model


def lay_out(method: Method, recipe: Recipe) -> tuple[list[Stage], list[BatchLayout], list[int]]:
    """A run's stages, the layout of a step in each, and the work of each."""
    stages = [stage for stage in method.plan() if stage.steps > 0]
    layouts = [BatchLayout.of(stage, method.active(stage), recipe) for stage in stages]
    return stages, layouts, [stage.steps * layout.work for stage, layout in zip(stages, layouts, strict=True)]


class Trainer:
    """Takes one step at a time; `training.loop.train` drives it. It is the `Run` that the parts' eager hooks see."""

    def __init__(self, setup: Setup) -> None:
        if setup.recipe.labeled_batch % ranks.count() or setup.recipe.pool_batch % ranks.count():
            raise UserError(f"train.labeled_batch and train.pool_batch must divide among {ranks.count()} processes.")
        self.setup, self.source, self.device = setup, setup.source, setup.source.device
        self.dtype, self.mirrors = setup.dtype, setup.recipe.mirror and setup.source.flips
        self.compile = setup.engine.compile == "on" and accelerate.can_compile(self.device)
        accelerate.tune_process(self.device)
        self.state = TrainState(setup.model(0), setup.recipe, self.device)
        self.method = self.state.live.method
        self.stages, self.layouts, self.stage_work = lay_out(self.method, setup.recipe)
        self.total_steps = sum(stage.steps for stage in self.stages)
        self.labels = torch.tensor(setup.labels.classes)
        self.labeled = (torch.arange(len(self.labels)), self.labels)
        self.pool = torch.arange(self.method.task.pool_rows.start, len(self.source))
        self.stage_index, self.stage, self.number = -1, self.stages[0], 0
        self.steps_taken = 0  # fewer than `steps_done` if a time limit made it skip
        self._open_totals: Tensor | None = None
        self._run_step: Callable[[Draw], None] | None = None

    @property
    def steps_done(self) -> int:
        return sum(stage.steps for stage in self.stages[: max(self.stage_index, 0)]) + self.number

    @property
    def layout(self) -> BatchLayout:
        return self.layouts[max(self.stage_index, 0)]

    @property
    def work_done(self) -> int:
        return sum(self.stage_work[: max(self.stage_index, 0)]) + self.number * self.layout.work

    def prepare(self) -> None:
        """Be ready to take the next step: enter its stage, and compile and capture it, if that is still to do."""
        if self.stage_index < 0 or self.number == self.stage.steps:
            self._enter_next_stage()
        if self._run_step is not None:
            return
        setup, stage = self.setup, self.stage
        prior = normalise(torch.bincount(self.labeled[1], minlength=setup.labels.num_classes).float()).to(self.device)
        compiling = self.compile and self.stage_work[self.stage_index] >= SMALL_STAGE * sum(self.stage_work)
        wrap, layout = accelerate.compiled if compiling else accelerate.eager, self.layout
        self.draws = self._draws()
        self._run_step = self.step = TrainingStep(self.state, self.source, stage, layout, prior, self.dtype, wrap)
        if setup.checks_losses:
            check_losses(self.step, self.draws[self.number])
        # Collectives are left out of graphs: that pairing has not been tested.
        if self.device.type == "cuda" and setup.engine.graphs and ranks.count() == 1:
            self._run_step = accelerate.CapturedStep(self.step, self.draws[self.number])
        elif compiling or self._open_totals is not None:
            accelerate.rehearse(self.step, self.draws[self.number], 1)
        if self._open_totals is not None:
            self.step.totals.copy_(self._open_totals)
            self._open_totals = None

    def _draws(self) -> BatchSampler:
        recipe, seed = self.setup.recipe, (self.setup.seed, self.stage_index)
        return BatchSampler(
            self.source, self.layout, self.stage, self.method.task, recipe, self.labeled, self.pool, seed
        )

    def _enter_next_stage(self) -> None:
        self.stage_index += 1
        self.stage, self.number, self._run_step, self._open_totals = self.stages[self.stage_index], 0, None, None
        with torch.no_grad():
            for part in self.method.active():
                part.enter(self)
        if self.stage.reset:
            self.state.reset(self.setup.model(self.stage_index))

    def advance(self, skip: int = 0) -> None:
        """Take one step, and pass over `skip` more of the stage's schedule."""
        self.prepare()
        assert self._run_step is not None
        position = (self.setup.seed, self.stage_index, self.number, ranks.rank())
        with seeded(self.device, position) if self.setup.random_layers else nullcontext():
            self._run_step(self.draws[self.number])
        self.steps_taken += 1
        before, self.number = self.number, min(self.number + 1 + skip, self.stage.steps)
        for part in self.method.active(self.stage):
            if part.refresh_every and self.number // part.refresh_every > before // part.refresh_every:
                with torch.no_grad():
                    part.refresh(self)

    def state_dict(self) -> dict[str, Any]:
        return {
            "tensors": {name: tensor.cpu() for name, tensor in self.state.tensors().items()},
            "position": (self.stage_index, self.number, self.steps_taken),
            "labeled": self.labeled,
            "pool": self.pool,
            "totals": self.step.totals.cpu(),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Raises ValueError if it is the state of another network, method or number of images."""
        tensors, own = saved["tensors"], self.state.tensors()
        if isinstance(tensors, list):  # format 1 had no names, and tuning then had no table of slots
            names = [name for name in own if not name.endswith("student.slots")]
            tensors = own | dict(zip(names, tensors, strict=True))
        if tensors.keys() != own.keys() or any(tensors[name].shape != own[name].shape for name in own):
            raise ValueError("the saved tensors are not this run's")
        self.state.load(tensors)
        self.stage_index, self.number, self.steps_taken = saved["position"]
        self.stage, self.labeled, self.pool = self.stages[self.stage_index], saved["labeled"], saved["pool"]
        self._open_totals, self._run_step = saved["totals"], None

    def split(self, folds: int) -> Split:
        labels = self.setup.labels
        # Classes are numbered by their first rows for the draw, so that renaming them changes no fold.
        _, first_rows, classes = np.unique(labels.classes, return_index=True, return_inverse=True)
        renumbered = replace(labels, classes=first_rows.argsort().argsort()[classes])
        return Split(labels, Split.draw(renumbered, self.setup.seed, folds).folds)

    def set_labeled(self, rows: Tensor, labels: Tensor) -> None:
        self.labeled = (rows.cpu(), labels.cpu())

    def set_pool(self, rows: Tensor) -> None:
        self.pool = rows.cpu()
        self.draws = self._draws()

    def encode(self, items: np.ndarray, rows: np.ndarray | None = None) -> Tensor:
        """The features that the saved model would give for items, which need not be the source's."""
        encoder = self.state.average.encoder
        rows = np.arange(len(items)) if rows is None else rows
        return self._encoded(partial(mirror_mean, encoder) if self.mirrors else encoder, items, rows)

    @torch.no_grad()
    def _encoded(
        self, encoder: Callable[[Tensor], Tensor], items: np.ndarray, rows: np.ndarray, head: nn.Module | None = None
    ) -> Tensor:
        """A head reads each batch at once, as the features of a large pool can outgrow the memory."""
        size, outputs = inference_batch(self.device, items[0].size), []
        for start in range(0, max(len(rows), 1), size):
            some = rows[start : start + size]
            batch = self.source.fetch(some) if items is self.source.items else torch.from_numpy(items[some])
            with autocast(self.device, self.dtype):
                features = encoder(batch.to(self.device)).float()
            outputs.append(features if head is None else head(features))
        return torch.cat(outputs)

    def _own_rows(self, rows: Tensor | range, head: nn.Module | None = None) -> Tensor:
        numbers = np.asarray(rows.cpu() if isinstance(rows, Tensor) else rows, np.int64)
        return self._encoded(self.state.average.encoder, self.source.items, numbers, head)

    def features(self, rows: Tensor | range) -> Tensor:
        return self._own_rows(rows)

    def logits(self, rows: Tensor | range) -> Tensor:
        return self._own_rows(rows, self.state.average.method.head)

    @torch.no_grad()
    def blank_logits(self) -> Tensor:
        return self.state.average.method.head(self.encode(self.source.blank.cpu().numpy()))[0]

    @torch.no_grad()
    def predict(self, features: Tensor) -> Tensor:
        """The method's final logits, from the weight average."""
        offset = sum(part.prediction_offset(self) for part in self.method.active(self.stage))
        return self.state.average.method.predict(features, self.stage) + offset

    def predict_balanced(self, features: Tensor) -> Tensor:
        """The same for equally likely classes, which is what every saved model gives."""
        if not self.method.keeps_label_prior(self.stage):
            return self.predict(features)
        counts = torch.bincount(self.labeled[1], minlength=self.setup.labels.num_classes).clamp_min(1)
        return self.predict(features) - normalise(counts).log().to(self.device)

    @torch.no_grad()
    def final_head(self, *, with_encoder: bool = False) -> nn.Linear:
        """`predict_balanced` as one linear layer on the CPU. An affine encoder, such as a neck, can be folded in."""
        width = self.source.items.shape[1] if with_encoder else self.method.task.width
        basis = torch.cat([torch.zeros(1, width), torch.eye(width)]).to(self.device)
        logits = self.predict_balanced(self.state.average.encoder(basis) if with_encoder else basis).cpu()
        head = nn.Linear(width, self.setup.labels.num_classes, device="meta")
        head.weight, head.bias = nn.Parameter((logits[1:] - logits[0]).T.contiguous()), nn.Parameter(logits[0].clone())
        return head
