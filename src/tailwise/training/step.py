"""One training step, with fixed shapes and no host reads, so that the same code runs eagerly, compiled or captured."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tailwise.core import ranks
from tailwise.core.devices import autocast
from tailwise.core.records import Batch, Stage, Views
from tailwise.methods.part import Part
from tailwise.sources.base import Source
from tailwise.training.batch_sampler import METHOD_NOISE, BatchLayout, Draw
from tailwise.training.train_state import TrainState

Wrapper = Callable[[Callable[..., Any]], Callable[..., Any]]


class TrainingStep:
    def __init__(
        self,
        state: TrainState,
        source: Source,
        stage: Stage,
        layout: BatchLayout,
        labeled_prior: Tensor,
        dtype: torch.dtype,
        wrap: Wrapper,
    ) -> None:
        self.state, self.source, self.stage, self.layout = state, source, stage, layout
        self.labeled_prior, self.dtype = labeled_prior, dtype
        method = state.live.method
        self.observes = any(type(part).observe is not Part.observe for part in method.active(stage))
        # Compiled apart, so that other methods and stages find the costly pieces in the compiler's cache.
        self.make_views = wrap(self._make_views)
        self.encode = wrap(self._encode)
        self.losses = wrap(self._losses)
        self.observe = wrap(method.observe)
        state.optimizers.compile_with(wrap)
        self.names: list[str] = []
        self.totals = torch.zeros(0)  # of the metrics in `names`, then the number of steps, since they were last read

    def __call__(self, draw: Draw) -> None:
        views = self.make_views(draw.items, draw.noise)
        features = {}
        for encoder, inputs in views.items():
            with torch.set_grad_enabled(encoder == "live"):
                model = self.state.average if encoder == "averaged" else self.state.live
                features[encoder] = self.encode(model.encoder, inputs)
        loss, metrics, batch, pseudo_labels = self.losses(features, draw)
        loss.backward()
        with torch.no_grad():
            if not self.names:
                self.names, self.totals = list(metrics), torch.zeros(len(metrics) + 1, device=loss.device)
            values = torch.stack([*metrics.values(), loss.new_ones(())])
            if ranks.count() > 1:
                gradients = [p.grad for p in self.state.live.parameters() if p.grad is not None]
                ranks.average([values, *gradients, *self.state.live.norm_statistics()])
                batch, pseudo_labels = ranks.gather_batch(batch), ranks.all_gather(pseudo_labels)
            self.totals += values
            self.state.pseudo_labels[batch.pool_rows] = pseudo_labels
            if self.observes:
                self.observe(batch, self.stage)
            self.state.optimizers.step(draw.clock[2])
            self.state.update_average(draw.clock[3], self.stage.frozen)

    def _make_views(self, items: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """The inputs of each encoder pass."""
        weak, strong, blank = (self.layout.size(view) for view in ("weak", "strong", "blank"))
        noise = noise[:, :-METHOD_NOISE]
        pieces = [self.source.weak(items[:weak], noise[:weak])] if weak else []
        if strong:
            pieces.append(self.source.strong(items[weak : weak + strong], noise[weak : weak + strong]))
        views = self.layout.split(torch.cat(pieces + [self.source.blank] * blank))
        passes: dict[str, list[Tensor]] = {}
        for feed in self.layout.feeds:
            passes.setdefault(feed.encoder, []).append(views[feed.name])
        return {encoder: torch.cat(inputs) for encoder, inputs in passes.items()}

    def _encode(self, encoder: torch.nn.Module, inputs: Tensor) -> Tensor:
        # Only the encoder runs in bfloat16: near the 0.95 threshold that format moves in steps of 0.004.
        with autocast(inputs.device, self.dtype):
            return encoder(inputs).float()

    def _losses(self, features: dict[str, Tensor], draw: Draw) -> tuple[Tensor, dict[str, Tensor], Batch, Tensor]:
        batch = self.batch(features, draw)
        terms, pseudo_labels = self.state.live.method.losses(batch, self.stage)
        loss = torch.stack(list(terms.values())).sum()
        metrics = {"loss": loss.detach(), **{f"loss_{name}": term.detach() for name, term in terms.items()}}
        if len(pseudo_labels):
            metrics["mask_rate"] = (pseudo_labels >= 0).float().mean()
        return loss, metrics, self.batch({name: each.detach() for name, each in features.items()}, draw), pseudo_labels

    def batch(self, features: dict[str, Tensor], draw: Draw) -> Batch:
        layout = self.layout
        named: dict[str, Tensor] = {}
        for encoder, encoded in features.items():
            sizes = {f.name: size for f, size in zip(layout.feeds, layout.sizes, strict=True) if f.encoder == encoder}
            named.update(zip(sizes, encoded.split(list(sizes.values())), strict=True))
        rows, labels, noise = map(layout.split, (draw.rows, draw.labels, draw.noise[:, -METHOD_NOISE:]))
        labeled = named.pop("labeled")
        strong = [named.pop(f"strong{view}") for view in range(layout.strong_views)]
        balanced = [labels[feed.name] for feed in layout.feeds if feed.rows == "balanced"]
        return Batch(
            features=Views(labeled, named.pop("weak", labeled[:0]), torch.stack(strong or [labeled[:0]])),
            labels=labels["labeled"],
            pool_rows=rows.get("strong0", draw.rows[:0]),
            extra=named,
            balanced_labels=balanced[0] if balanced else draw.labels[:0],
            labeled_noise=noise["labeled"],
            pool_noise=noise.get("strong0", noise["labeled"][:0]),
            labeled_prior=self.labeled_prior,
            number=draw.clock[0],
            progress=draw.clock[1],
        )

    def take_metrics(self) -> dict[str, float]:
        """Means since the last call. This waits for the device."""
        *totals, steps = self.totals.tolist()
        self.totals.zero_()
        return {name: total / max(steps, 1) for name, total in zip(self.names, totals, strict=True)}
