"""A plugin with a loss on features: tailwise fit ... --mode scratch --plugin examples/supcon.py --method supcon+la"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

from tailwise.methods import Feed, Part, register, setting


@register("supcon")
class SupCon(Part):
    """Draws the labeled images of a class together in a projection of their features (after Khosla et al., 2020)."""

    @dataclass(frozen=True, kw_only=True)
    class Config:
        weight: float = setting(1.0, 0, help="of the loss")
        temperature: float = setting(0.1, 0.001, help="of the similarities")

    feeds = (Feed("second", rows="labeled", view="strong"),)  # so that every image has a partner of its class

    def __init__(self, config, task):
        super().__init__(config, task)
        self.project = nn.Linear(task.width, 64)

    def losses(self, step):
        features = torch.cat([step.features.labeled, step.batch.extra["second"]])  # [2B, D]
        points, labels = F.normalize(self.project(features)), step.labels.repeat(2)
        others = ~torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        log_probs = (points @ points.T / self.config.temperature).masked_fill(~others, -1e9).log_softmax(1)
        partners = (labels[:, None] == labels) & others
        return {"supcon": -self.config.weight * ((log_probs * partners).sum(1) / partners.sum(1)).mean()}
