from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from tailwise.methods import Part, Run, Stage, register, setting
from tailwise.stats.priors import reverse_by_rank

GENERATION = "generation"


def generations(run: Run) -> list[Stage]:
    return [stage for stage in run.stages if stage.name.startswith(GENERATION)]


@register("crest")
class CReST(Part):
    """Class-rebalancing self-training: retrain, promoting mostly tail-class pseudo-labels (Wei et al., CVPR 2021).

    The generations share the run's steps. Classes are ranked by their counts, where the released programs use indices.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        generations: int = setting(5, 1, help="G")
        alpha: float = setting(1 / 3, 0, help="α, as in the paper; the released programs take its reciprocal")

    requires = ("fixmatch",)
    conflicts: ClassVar[dict[str, str]] = dict.fromkeys(
        ("abc", "acr", "cossl", "tras"), "one corrects for the original label counts, which the other changes"
    )

    def plan(self, stages: list[Stage]) -> list[Stage]:
        *earlier, main = stages
        count = min(self.config.generations, main.steps)
        return earlier + [
            replace(main, name=f"{GENERATION} {n + 1}", steps=(main.steps + n) // count, reset=n > 0 or main.reset)
            for n in range(count)
        ]

    def enter(self, run: Run) -> None:
        if run.stage in generations(run)[1:]:
            pool = self.task.unlabeled_rows
            rows, labels = self.promoted(run.logits(pool).cpu())
            run.set_labeled(
                torch.cat([torch.arange(len(run.labels)), pool.start + rows]), torch.cat([run.labels, labels])
            )

    def promoted(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The rows and labels of the most confident share μ of each predicted class."""
        counts = self.task.counts.double()
        shares = (reverse_by_rank(counts) / counts.max()) ** self.config.alpha  # μ
        confidence, labels = logits.double().log_softmax(1).max(1)
        order = confidence.argsort(descending=True, stable=True)
        by_class = (order[labels[order] == label] for label in range(len(shares)))
        chosen = [rows[: int(share * len(rows) + 1e-6)] for rows, share in zip(by_class, shares, strict=True)]
        rows = torch.cat(chosen).sort().values
        return rows, labels[rows]
