"""The table of what the hooks are given, read from the manual and held against a real step."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from toy_features import feature_setup

from tailwise.methods import Batch, Feed, Guess, Part
from tailwise.training.trainer import Trainer

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (`(?:step|batch|guess)\..*?) \| (\[.*?\]) \|", PAGE, re.MULTILINE)
SHAPES = {value: shape for values, shape in ROWS for value in re.findall(r"`(.*?)`", values)}


def one_step(uses_pool, feeds):
    seen = []

    class Spy(Part):
        name = "spy"

        def losses(self, step):
            seen.append(step)
            return {}

    Spy.uses_pool, Spy.feeds = uses_pool, feeds
    setup = feature_setup("supervised", labeled_batch=5, pool_batch=7, strong_views=3)
    Trainer(replace(setup, parts={Spy: Spy.Config()})).advance()
    return seen[-1]


@pytest.mark.parametrize(("uses_pool", "pool"), [(True, {"U": 7, "V": 3}), (False, {"U": 0, "V": 1})])
def test_every_shape_is_true(uses_pool, pool):
    step = one_step(uses_pool, (Feed("mine", "balanced", "weak"),))
    names = {"step": step, "batch": step.batch, "guess": step.guess, "name": "mine", "B": 5, "C": 4, "D": 16} | pool
    found = {value: list(eval(value, names).shape) for value in SHAPES}
    assert found == {value: eval(shape, names) for value, shape in SHAPES.items()}


def test_the_other_feeds():
    batch = one_step(True, (Feed("more", "pool", "weak"), Feed("blank", "any", "blank"))).batch
    assert [len(each) for each in (batch.extra["more"], batch.extra["blank"], batch.balanced_labels)] == [7, 1, 0]


def test_no_field_is_left_out():
    documented = {tuple(re.findall(r"\w+", value)[:2]) for value in SHAPES}
    assert {("batch", name) for name in Batch._fields} | {("guess", name) for name in Guess._fields} <= documented
