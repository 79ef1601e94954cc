from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from tailwise.methods import Guess, Part, Step, Task, linear_head, register, setting, soft_consistency


@register("abc")
class ABC(Part):
    """Auxiliary balanced classifier: a second head that sees a balanced subsample (Lee et al., NeurIPS 2021).

    The pool's keep rate falls over the real length of the run, and towards the real smallest class; the released
    programs assume 500 epochs and that the last class is the smallest.
    """

    @dataclass(frozen=True, kw_only=True)
    class Config:
        sum_views: bool = setting(
            True, help="add up the strong views' losses, as the authors' code does; off: average them"
        )

    requires = ("fixmatch",)
    final_head = True

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.head = linear_head(task)
        self.keep_rate = nn.Buffer(task.counts.min() / task.counts)  # b

    def losses(self, step: Step) -> dict[str, Tensor]:
        batch, logits = step.batch, step.features.map(self.head)
        kept = batch.labeled_noise[:, 0] < self.keep_rate[step.labels]
        labeled = (F.cross_entropy(logits.labeled, step.labels, reduction="none") * kept).mean()

        guess = step.refine(Guess.of(logits.weak))  # DASO blends this head's guess too
        kept = batch.pool_noise[:, 0] < 1 - batch.progress * (1 - self.keep_rate[guess.labels])
        pool = soft_consistency(logits.strong, guess.probs, kept & (guess.confidence >= self.task.threshold))
        views = len(logits.strong) if self.config.sum_views else 1
        return {"balanced_labeled": labeled, "balanced_consistency": views * pool}

    def predict(self, features: Tensor) -> Tensor:
        return self.head(features)
