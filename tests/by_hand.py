"""Steps whose logits are chosen by hand: the standard head reads a feature's first half, a part's head its second."""

from types import SimpleNamespace

import torch

from tailwise.core.records import Batch, Task, Views
from tailwise.core.settings import Settings
from tailwise.methods.composite import Method, configure


def build(name, settings=None, counts=(100, 30, 10), pool=4, **task):
    """The method, and its first-named part."""
    classes, rows = len(counts), sum(counts) + pool
    given = {"steps": 250_000, "labeled_batch": 64, "pool_batch": 64, "threshold": 0.95, **task}
    task = Task(
        counts=torch.tensor(counts).float(),
        width=2 * classes,
        num_rows=rows,
        pool_rows=range(sum(counts), rows),
        **given,
    )
    settings = Settings(settings)
    method = Method(configure(name, settings), task).requires_grad_(False)
    method.head.weight.copy_(torch.eye(2 * classes)[:classes])
    for part in method.active():
        if hasattr(part, "head"):
            part.head.weight.copy_(torch.eye(2 * classes)[classes:])
    return method, getattr(method.parts, name.split("+")[0], None)


def features(standard, own=None):
    standard = torch.as_tensor(standard).float()
    return torch.cat([standard, standard if own is None else torch.as_tensor(own).float()], -1)


def logits_of(probs):
    return torch.tensor(probs).log()


def batch(method, *, labeled=None, labels=(0,), weak=None, strong=None, number=0, progress=0.0, **fields):
    task, labels = method.task, torch.as_tensor(labels)
    labeled = torch.zeros(len(labels), task.width) if labeled is None else labeled
    weak = torch.zeros(1, task.width) if weak is None else weak
    defaults = {
        "pool_rows": task.pool_rows.start + torch.arange(len(weak)),
        "extra": {},
        "balanced_labels": labels,
        "labeled_noise": torch.zeros(len(labels), 4),
        "pool_noise": torch.zeros(len(weak), 4),
        "labeled_prior": task.prior,
    }
    views = Views(labeled, weak, weak[None] if strong is None else strong)
    clock = {"number": torch.tensor(float(number)), "progress": torch.tensor(progress)}
    return Batch(features=views, labels=labels, **clock, **defaults | fields)


def last_stage(method):
    return method.plan()[-1]


def losses(method, given):
    return {name: float(term) for name, term in method.losses(given, last_stage(method))[0].items()}


def guess(method, given):
    return method.read(given, last_stage(method)).guess


def run_at(method, stage_index, number=0, **fields):
    stages, task = method.plan(), method.task
    labels = torch.arange(task.num_classes).repeat_interleave(task.counts.long())
    return SimpleNamespace(stages=stages, stage=stages[stage_index], number=number, labels=labels, **fields)


def close(actual, expected, tolerance=1e-4):
    actual, expected = (torch.as_tensor(each).double() for each in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)
