import csv
import json
import re
from importlib.resources import files
from pathlib import Path

import pytest
import torch
from toy import QUICK_FIT, write_folders
from toy_features import accuracy, feature_setup, held_out_logits

import tailwise
from tailwise.cli.main import main
from tailwise.core.errors import UserError
from tailwise.core.settings import Settings
from tailwise.methods import registry
from tailwise.methods.composite import configure
from tailwise.training.loop import train
from tailwise.training.recipe import Recipe

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "debias.py"
pytestmark = pytest.mark.usefixtures("forget_plugins")


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["methods", *map(str, arguments)])
    printed = capsys.readouterr()
    return stopped.value.code, printed.out + printed.err


def test_every_row_of_the_paper_has_its_own_configuration():
    rows = csv.DictReader((files("tailwise.bench") / "paper_results.csv").read_text("utf-8").splitlines())
    names, found = {row["method"].lower() for row in rows}, set()
    for name in names:
        settings = Settings()
        found.add((tuple(configure(name, settings).items()), settings.apply("train", Recipe())))
        settings.reject_unused()
    assert len(found) == len(names) - 1 == 23  # the tables write fixmatch+la+crestplus in both orders


def test_an_ablation_is_never_silently_dropped():
    settings = Settings()
    settings.apply("train", Recipe())
    with pytest.raises(UserError, match=r"train\.labeled_in_pool=False"):
        configure("acr w/o labeled data in unlabeled set", settings)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("la+posthoc", "posthoc cannot be combined with la: the label prior would be corrected twice"),
        ("fixmatch+abc+la", "la cannot be combined with abc"),
        ("abc+posthoc", "posthoc cannot be combined with abc"),
        ("acr+abc", "abc cannot be combined with acr: each supplies the final head"),
        ("darp+crestplus", "darp cannot be combined with crestplus"),
        ("daso+simpro", "simpro cannot be combined with daso"),
        ("supervised+daso", "supervised cannot be combined with daso"),
        ("fixmatch+dazo", "Unknown method 'dazo'.* daso"),
        ("tailwind+la", "tailwind needs a backbone, .* and cannot be combined"),
        ("fixmatch+", "Unknown method ''"),
    ],
)
def test_senseless_combinations_are_refused_by_name(method, message):
    with pytest.raises(UserError, match=message):
        configure(method)


def test_conflicts_name_real_parts():
    assert {name for part in registry.registered().values() for name in part.conflicts} <= set(registry.registered())


def test_the_docs_show_the_example_as_it_is():
    source = EXAMPLE.read_text("utf-8")
    assert len(source.splitlines()) < 40
    assert source in (ROOT / "docs" / "methods.md").read_text("utf-8")


def test_the_command_explains_every_setting(capsys):
    """The manual leaves the methods' settings to it."""
    entries = json.loads(command(capsys, "--json")[1])
    for name, part in registry.registered().items():
        explained = {setting["key"] for setting in entries[name]["settings"] if setting["meaning"]}
        assert explained == {f"{name}.{key}" for key in vars(part.Config())}


def test_the_example_learns_and_at_no_strength_is_fixmatch():
    registry.load_plugin(EXAMPLE)
    trainer, history = train(feature_setup("debias", {"debias.momentum": 0.9}))
    assert accuracy(trainer) > 0.8
    assert history[-1]["mean_prediction"][0] > 0.25 > history[-1]["mean_prediction"][3]
    plain, off = (train(feature_setup(name, {"debias.strength": 0}))[0] for name in ("fixmatch", "debias"))
    torch.testing.assert_close(held_out_logits(off), held_out_logits(plain))
    assert not torch.allclose(held_out_logits(trainer), held_out_logits(plain), atol=1e-3)


def test_fit_takes_the_example(tmp_path):
    data = write_folders(tmp_path / "data")
    options = {"mode": "scratch", "method": "debias+la", "plugin": EXAMPLE, **QUICK_FIT}
    model = tailwise.fit(data / "labeled", unlabeled=data / "pool", out=tmp_path / "run", **options)
    assert "mean_prediction" in (tmp_path / "run" / "metrics.jsonl").read_text("utf-8")
    assert list(model.predict(data / "test" / "heron")) == ["heron"] * 5


def test_an_ablation_by_name_can_be_resumed(tmp_path):
    data = write_folders(tmp_path / "data")
    options = {"mode": "scratch", "method": "ACR w/o labeled data in unlabeled set", **QUICK_FIT, "steps": 3}
    for resume in (False, True):
        tailwise.fit(data / "labeled", unlabeled=data / "pool", out=tmp_path / "run", resume=resume, **options)
    assert json.loads((tmp_path / "run" / "run.json").read_text("utf-8"))["settings"]["train.labeled_in_pool"] is False


def test_the_command_lists_methods_sources_and_settings(capsys):
    status, text = command(capsys, "--plugin", EXAMPLE)
    assert status == 0
    assert {"tailwind", "supervised", "debias", *registry.registered()} <= set(re.findall(r"^\w+", text, re.MULTILINE))
    assert "(Oh et al., CVPR 2022)" in text and "acr.tau=2 (1 if pretrained)" in text
    assert re.search(r"debias\.strength=0\.5 +0 is plain FixMatch", text)


def test_the_command_shows_a_combination_in_full(capsys):
    entries = json.loads(command(capsys, "cossl+la", "--json")[1])
    assert set(entries) == {"cossl", "fixmatch", "la"}
    settings = {setting["key"]: setting for setting in entries["cossl"]["settings"]}
    assert (settings["cossl.view"]["default"], settings["cossl.view"]["choices"]) == ("strong", ["weak", "strong"])
    assert settings["cossl.rate"]["meaning"] == "of the head's own Adam"  # inherited from cRT
    assert "released" in command(capsys, "cossl")[1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import torch\n", "import torhc\n", "failed at line 3: ModuleNotFoundError"),
        ("(Part):", "(Part)", "SyntaxError"),
        ('"debias"', '"acr"', "A method called 'acr' exists already"),
        ('"debias"', '"My+Method"', "cannot be called 'My+Method'"),
        ('"debias"', '"train"', "cannot be called 'train'"),
    ],
)
def test_a_faulty_plugin_gets_one_plain_message(capsys, tmp_path, old, new, message):
    (tmp_path / "mine.py").write_text(EXAMPLE.read_text("utf-8").replace(old, new), "utf-8")
    status, text = command(capsys, "--plugin", tmp_path / "mine.py")
    assert status == 2 and message in text and len(text.splitlines()) == 1
