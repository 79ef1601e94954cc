"""An audit from the draw to the figures, and what a fit states about itself, through the command."""

import json
import shutil

import numpy as np
import pandas
import pytest
from pictures import colour_folders, encoded, put
from tiny_backbone import tiny_backbone

import tailwise
from tailwise.cli.main import main

POOL = {"red": 40, "green": 100, "blue": 60, "yellow": 100}
SMALL = {"train.labeled_batch": 8, "train.pool_batch": 8}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The labels lack yellow, and have green and blue the wrong way round."""
    root = tmp_path_factory.mktemp("audit")
    labeled = colour_folders(root / "labeled", {"red": 20, "green": 12, "blue": 12})
    for old, new in (("green", "other"), ("blue", "green"), ("other", "blue")):
        (labeled / old).rename(labeled / new)
    colour_folders(root / "pool", POOL, seed=1)
    tailwise.fit(labeled, root / "pool", out=root / "run", model=tiny_backbone(root / "vit"), img_size=28)
    return root


@pytest.fixture
def command(root, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)

    def run(verb, *arguments, status=0, model=root / "run"):
        caplog.clear()
        with pytest.raises(SystemExit) as stop, caplog.at_level("INFO", "tailwise"):
            main([verb, str(model), *map(str, arguments)])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in arguments else printed.out + printed.err + caplog.text

    return run


@pytest.fixture
def audit(command, root):
    def draw(name="audit.csv", *options):
        command("audit", root / "pool", "-n", 80, "--out", name, *options)
        table = pandas.read_csv(name)
        assert list(table) == ["path", "label", "chance", "draw"] and table["label"].isna().all()
        table["label"] = table["path"].str.split("/").str[-2]
        table.to_csv(name, index=False)
        return table

    return draw


def counted(command, root, *options):
    said = command("count", root / "pool", "--out", "counts.csv", *options)
    return pandas.read_csv("counts.csv").set_index("class").rename({"(other)": "yellow"}), said


def test_without_an_audit_an_unlike_folder_is_named_and_nothing_is_accepted(command, root):
    table, said = counted(command, root)
    assert "tailwise audit" in said and table["count"]["yellow"] == pytest.approx(100, abs=20)
    assert "not like the labeled" in command("predict", root / "pool", "--out", "p.csv")
    assert "not like the labeled" not in command("predict", root / "pool" / "red", "--out", "p.csv")
    command("predict", root / "pool", "--out", "p.csv", "--precision", 0.95)
    assert not pandas.read_csv("p.csv")["accepted"].any()


def test_the_figures_hold_under_wrong_training_labels_and_a_new_class(command, root, audit):
    audit()
    table, said = counted(command, root, "--audit", "audit.csv")
    truth = pandas.Series(POOL)[table.index]
    assert (table["count_low"] <= truth).all() and (truth <= table["count_high"]).all()
    assert (table["count"] - truth).abs().sum() < 70 and "would halve the intervals" in said
    scored = command("eval", "audit.csv", "--json")
    low, high = scored["audit"]["accuracy_interval"]
    assert low < 40 / 300 < high < 0.35 and scored["unknown_classes"] == ["yellow"]
    command("predict", root / "pool", "--out", "p.csv", "--audit", "audit.csv", "--precision", 0.6)
    predicted = pandas.read_csv("p.csv")
    right = predicted["label"] == predicted["path"].str.split("/").str[-2]
    assert predicted["accepted"].any() and right[predicted["accepted"]].all()
    assert predicted["confidence"][~right].mean() < 0.3 < 0.7 < predicted["confidence"][right].mean()


def test_counts_by_folder_rest_on_the_audit_too(command, root, audit):
    audit()
    table, _ = counted(command, root, "--audit", "audit.csv", "--by", "folder")
    assert (table[table.index == table["folder"]]["high"] > 0.9).tolist() == [True] * 4


def test_half_an_audit_two_audits_and_a_spreadsheets_copy_all_serve(command, root, audit):
    def width(*options):
        table, _ = counted(command, root, *options)
        return (table["high"] - table["low"]).sum()

    table = audit()
    audit("second.csv", "--seed", 1)
    table.assign(label=table["label"][:40]).to_csv("half.csv", index=False)
    table.iloc[::-1].to_csv("german.csv", index=False, sep=";", decimal=",")
    one = width("--audit", "audit.csv")
    assert width("--audit", "audit.csv", "--audit", "second.csv") < one < width("--audit", "half.csv")
    assert width("--audit", "german.csv") == width("--audit", "audit.csv", "--audit", "audit.csv") == pytest.approx(one)


def test_an_audit_can_train_a_model_and_then_cannot_score_it(command, root, audit, tmp_path):
    audit()
    second = tailwise.fit([root / "labeled", "audit.csv"], out="second", model=root / "vit", img_size=28)
    assert "yellow" in second.classes_
    for arguments in (["eval", "audit.csv"], ["count", root / "pool", "--audit", "audit.csv", "--out", "c.csv"]):
        assert "cannot score it" in command(*arguments, status=2, model="second")


def test_what_would_spoil_an_audit_is_refused(command, root, audit):
    table, count = audit(), ["count", root / "pool", "--out", "c.csv", "--audit"]
    assert "--force" in command("audit", root / "pool", "--out", "audit.csv", status=2)
    assert "other images" in command("count", root / "pool" / "red", *count[2:], "audit.csv", status=2)
    spoiled = {
        "no row of an audit": table[["path", "label"]],
        "has the chance": table.assign(chance=2),
        "nearly the same": table.assign(label=table["label"].str.title()),
    }
    for message, changed in spoiled.items():
        changed.to_csv("changed.csv", index=False)
        assert message in command(*count, "changed.csv", status=2)
    assert "--precision" in command("predict", root / "pool", "--out", "p.csv", "--precision", 95, status=2)


@pytest.mark.parametrize("mode", ["probe", "tune", "scratch"])
def test_every_mode_states_its_accuracy_and_the_pools_gain_without_validation_images(command, root, tmp_path, mode):
    pool = shutil.copytree(root / "pool", tmp_path / "pool", ignore=shutil.ignore_patterns("yellow"))
    options = {"model": root / "vit", "img_size": 28} | ({} if mode == "probe" else {"steps": 6, "set": SMALL})
    if mode == "scratch":
        options = {"model": "wrn-10-1", "img_size": 8, "steps": 150, "set": SMALL | {"quota.least_steps": 0}}
    tailwise.fit(root / "labeled", pool, out="run", mode=mode, **options)
    stated = command("report", "--json", model="run")
    assert stated["balanced_accuracy"]["low"] < stated["balanced_accuracy"]["value"] > 0.85
    assert stated["pool_gain"]["low"] < stated["pool_gain"]["value"] < stated["pool_gain"]["high"]
    assert not [path for path in (tmp_path / "run").iterdir() if path.is_dir()]


def test_bursts_in_class_folders_are_reported_and_do_not_flatter_the_score(command, root, tmp_path):
    """The classes are arbitrary, so only having seen another frame of the burst can get one right."""
    for burst in range(24):
        scene = np.random.default_rng(burst).integers(0, 250, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        for frame in range(4):
            put(tmp_path / f"labeled/{burst % 3}/visit{burst}_{frame}.png", encoded(scene + np.uint8(frame)))
    assert "by their file names and looks" in command("check", model="labeled")
    tailwise.fit("labeled", out="run", model=root / "vit", img_size=28)
    stated = command("report", "--json", model="run")
    assert stated["bursts"]["images"] == 96 and stated["balanced_accuracy"]["value"] < 0.6
    assert "held out as a whole" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [("--prior", "pool"), ("--precision", 0.9)])
def test_a_table_that_needs_the_whole_set_first_scores_it_once(root, command, monkeypatch, options):
    kind, passes = type(tailwise.load(root / "run").saved.predictor), []
    scores = kind.scores
    monkeypatch.setattr(kind, "scores", lambda self, *given: passes.append(len(given[0])) or scores(self, *given))
    command("predict", root / "pool", "--out", "p.csv", *options)
    assert passes == [sum(POOL.values())]


def test_the_pools_prior_gives_the_same_table_from_kept_scores_as_from_new_ones(root, command, monkeypatch):
    monkeypatch.setattr("tailwise.predictors.scoring.CHUNK", 64)
    command("predict", root / "pool", "--out", "kept.csv", "--prior", "pool", "--top", 2)
    monkeypatch.setattr("tailwise.api.predict.POOL_SAMPLE", 10)
    command("predict", root / "pool", "--out", "new.csv", "--prior", "pool", "--top", 2)
    pandas.testing.assert_frame_equal(pandas.read_csv("kept.csv"), pandas.read_csv("new.csv"), atol=1e-4)
