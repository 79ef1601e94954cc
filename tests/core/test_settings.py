import pytest

from tailwise.core.errors import UserError
from tailwise.core.settings import Settings, parse_duration
from tailwise.training.recipe import Recipe


def test_text_becomes_each_fields_type():
    given = ["train.rate = 1e-2", "train.steps=7", "train.labeled_in_pool=No", "train.schedule=LINEAR"]
    expected = Recipe(rate=0.01, steps=7, labeled_in_pool=False, schedule="linear")
    assert Settings(given).apply("train", Recipe()) == expected


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.rate", "key=value"),
        ("train.rate=nan", "finite"),
        ("train.steps=1.5", "whole number"),
        ("train.threshold=95", "from 0 to 1"),
        ("train.labeled_in_pool=maybe", "true or false"),
        ("train.schedule=square", "one of fixmatch"),
        ("train.rat=1", "Did you mean train.rate"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(UserError, match=message):
        settings = Settings([assignment])
        settings.apply("train", Recipe())
        settings.reject_unused()


def test_durations():
    assert [parse_duration(text) for text in ("90s", "20m", "1h30m", "1.5h", "5 min", 45)] == [
        90,
        1200,
        5400,
        5400,
        300,
        45,
    ]
    for text in ("", "soon", "0m", "-5m", "20ms"):
        with pytest.raises(UserError, match="time limit"):
            parse_duration(text)


def test_a_key_that_is_set_twice_keeps_the_last_value_and_says_so(caplog):
    assert Settings(["train.rate=1", "augment.flip=True", "augment.flip=true"]).given["augment.flip"] == "true"
    assert not caplog.text
    assert Settings(["train.rate=1", "train.rate = 2"]).apply("train", Recipe()).rate == 2
    assert "train.rate is set twice, to 1 and then to 2" in caplog.text


@pytest.mark.parametrize("given", ["train.rate=2", {"train.rate": 2}, {"train": {"rate": 2}}])
def test_the_forms_that_python_may_give(given):
    assert Settings(given).apply("train", Recipe()).rate == 2
