import inspect
import json
import re
from pathlib import Path

import pytest
from toy import write_folders

import tailwise
from tailwise.api.fit import CONFIG_KEYS
from tailwise.cli.main import main
from tailwise.core.config import read_config
from tailwise.core.errors import UserError
from tailwise.training.recipe import Recipe


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "fit.toml").write_bytes(text.encode(encoding))
        return read_config(tmp_path / "fit.toml", CONFIG_KEYS)

    return read


def test_every_argument_of_fit_is_a_key():
    assert CONFIG_KEYS.keys() == inspect.signature(tailwise.fit).parameters.keys() - {"config", "set"}


def test_the_manuals_example(read, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
    file = read(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert file.settings == {"train.rate": 0.1}
    assert file.options == {
        "labeled": [tmp_path / "labeled", tmp_path / "next.csv"],
        "unlabeled": [tmp_path / "pool"],
        "mode": "scratch",
        "time_limit": "20m",
    }


@pytest.mark.parametrize(
    "text",
    [
        "train.rate = 2",
        '"train.rate" = 2',
        "[train]\nrate = 2",
        'set = ["train.rate=2"]',
        'set = "train.rate=2"',
        '[set]\n"train.rate" = 2',
        "[set.train]\nrate = 2.0",
    ],
)
def test_ways_to_write_a_setting(read, text):
    assert read(text).settings_under(None).apply("train", Recipe()) == Recipe(rate=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(read, tmp_path, encoding):
    file = read("out = 'Läufe'\r\nimg_size = 16\r\n[columns]\r\nlabel = 'Art'\r\n", encoding)
    assert file.options == {"out": tmp_path / "Läufe", "img_size": 16, "columns": {"label": "Art"}}


def test_a_model_is_a_file_only_if_there_is_one(read, tmp_path):
    (tmp_path / "own.pth").touch()
    models = [read(f'model = "{text}"').options["model"] for text in ("resnet18", "own.pth", "resnet18=own.pth")]
    assert models == ["resnet18", str(tmp_path / "own.pth"), f"resnet18={tmp_path / 'own.pth'}"]


def test_what_is_typed_wins_even_at_its_default(read):
    file = read("seed = 3\nstrict = true\nmode = 'tune'\n[train]\nrate = 2\nmomentum = 0.5\nsteps = 9")
    assert file.options_under(seed=0, strict=False, mode=None) == {"seed": 0, "strict": False, "mode": "tune"}
    assert file.settings_under(["train.rate=1"], steps=5).given == {"train.rate": "1", "train.momentum": 0.5}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mode = scratch", "not valid TOML.*line 1.*in quotes"),
        (r'out = "C:\Users\ann"', "not valid TOML.*single quotes"),
        (r'out = "runs\test"', "no path.*single quotes"),
        ("step = 3", "'step', which is no option. Did you mean steps"),
        ("steps = 1.5", "steps must be a whole number, not 1.5"),
        ("seed = true", "seed must be a whole number"),
        ('strict = "no"', "strict must be true or false"),
        ('channels = "1,2"', "a whole number, or a list of them"),
        ("img-size = 16\nimg_size = 32", "twice"),
        ("[train]\nrate = 1\nseed = 3", "no setting 'train.seed'.*above the first"),
        ("[train]\nrate = [1, 2]", "train.rate must be a number"),
    ],
)
def test_a_slip_is_named(read, text, message):
    with pytest.raises(UserError, match=message):
        settings = read(text).settings_under(None)
        settings.apply("train", Recipe())
        settings.reject_unused()


def test_another_encoding_is_named(read):
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read("out = 'Läufe'", "windows-1252")


def test_a_file_gives_the_model_of_the_same_options(tmp_path, capsys):
    root = write_folders(tmp_path)
    (root / "fit.toml").write_text(
        "labeled = 'labeled'\nunlabeled = 'pool'\nout = 'run'\nrecipe = 'fast'\nmodel = 'wrn-10-1'\nimg-size = 8\n"
        "steps = 4\nseed = 5\n[trial]\nshare = 0\n[train]\nrate = 0.5\nthreshold = 0.5\n",
        encoding="utf-8",
    )
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--config", str(root / "fit.toml"), "--seed", "0", "--set", "train.rate=0.01"])
    assert f"The model is in {root / 'run'}." in capsys.readouterr().out
    options = {"recipe": "fast", "model": "wrn-10-1", "img_size": 8, "steps": 4}
    settings = {"trial.share": 0, "train.rate": 0.01, "train.threshold": 0.5}
    tailwise.fit(root / "labeled", root / "pool", out=root / "typed", set=settings, **options)
    first, second = (json.loads((root / run / "model.json").read_bytes())["sha256"] for run in ("run", "typed"))
    assert first == second


def test_the_labels_and_the_folder_must_come_from_somewhere(tmp_path):
    with pytest.raises(UserError, match="Name the labeled images"):
        tailwise.fit(out=tmp_path)
    with pytest.raises(UserError, match="--out"):
        tailwise.fit(tmp_path)
