from collections import Counter
from importlib.resources import files

import pytest

from tailwise.bench.cells import parse_cell
from tailwise.bench.paper import canonical, groups, published, published_figure, select
from tailwise.bench.protocol import RunSpec, make_protocol, parse_seeds
from tailwise.bench.sweep import plan
from tailwise.core.ablations import ABLATIONS
from tailwise.core.errors import UserError
from tailwise.methods.registry import registered, resolve
from tailwise.training.presets import PRESETS


def config(cell, method, **options):
    return RunSpec(make_protocol(**options), parse_cell(cell), method, 0).config()


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("cifar10", "cifar10-n500-m4000-r100-consistent"),
        ("CIFAR100-reversed", "cifar100-n50-m400-r10-reversed"),
        ("cifar10-u0.01", "cifar10-n500-m4000-r100-reversed"),
        ("cifar10-reversed-u1", "cifar10-n500-m4000-r100-uniform"),
        ("cifar10-r150-head-tail-u2.5", "cifar10-n500-m4000-r150-head-tail-u2.5"),
        ("stl10-n450", "stl10-n450-r10"),
        ("imagenet127", "imagenet127-32px"),
        ("moths-n9-m30-r3-missing1-unknown2-48px", "moths-n9-m30-r3-consistent-missing1-unknown2-48px"),
    ],
)
def test_a_cell_has_one_name(typed, name):
    assert parse_cell(typed).name == name
    assert parse_cell(name) == parse_cell(typed)


@pytest.mark.parametrize(
    "name",
    ["cifar10-backwards", "stl10-reversed", "moths-reversed", "cifar10-r0.5", "cifar10-u0", "cifar10-m0", "../x"],
)
def test_bad_cells(name):
    with pytest.raises(UserError):
        parse_cell(name)


@pytest.mark.parametrize("name", ["paper_results.csv", "imagenet127.csv"])
def test_the_shipped_data_is_the_reference(shared, name):
    assert files("tailwise.bench").joinpath(name).read_bytes() == (shared / "reference" / name).read_bytes()


def test_the_papers_cells():
    assert Counter(entry.table for entry in published()) == {1: 104, 2: 48, 3: 24, 4: 16, 5: 42}
    assert len({entry.cell for entry in published()}) == 22
    assert published_figure(parse_cell("cifar10-reversed"), "acr")[-2:] == (85.0, 0.09)
    assert published_figure(parse_cell("cifar100-uniform"), "acr-no-adaptive-la")[-2:] == (62.8, None)
    assert published_figure(parse_cell("imagenet127-64px"), "fixmatch+crestplus+posthoc").top1 == 55.9
    assert [cell.gamma_u for cell in groups()["sweep"]] == [
        100,
        80,
        60,
        40,
        20,
        1,
        1 / 20,
        1 / 40,
        1 / 60,
        1 / 80,
        0.01,
    ]


@pytest.mark.parametrize("recipe", ["paper", "published"])
def test_every_published_figure_has_a_run(recipe):
    specs = plan([f"table{n}" for n in range(1, 6)], [], [0], make_protocol(recipe=recipe))
    assert len({spec.path for spec in specs}) == 234 - 6  # Table 5 repeats six of ACR's cells
    assert all(published_figure(spec.cell, spec.method) for spec in specs)


def test_a_combination_has_one_name():
    assert canonical("DASO+la") == canonical("la+daso+fixmatch") == "fixmatch+la+daso"
    assert [
        canonical(name) for name in ("la", "posthoc", "fixmatch+acr", "posthoc+fixmatch", "ACR w/o adaptive LA")
    ] == [
        "supervised+la",
        "supervised+posthoc",
        "acr",
        "fixmatch+posthoc",
        "acr-no-adaptive-la",
    ]


def test_all_holds_every_built_in_method():
    parts = {part.name for _, method in select(["cifar10"], ["all"]) for part in resolve(method)}
    assert parts >= registered().keys() >= {"simpro", "cpe", "cdmad"}


def test_each_ablation_turns_off_one_setting_of_its_own():
    whole = config("cifar10", "acr").resolved
    changes = [dict(config("cifar10", name).resolved.items() - whole.items()) for name in ABLATIONS]
    assert [list(change.values()) for change in changes] == [[False]] * 6
    assert len({key for change in changes for key in change}) == 6


def test_published_recipes():
    def settings(cell, method, *keys):
        resolved = config(cell, method, recipe="published").resolved
        return [resolved[key] for key in keys]

    batch = ("train.pool_batch", "train.strong_views", "train.schedule")
    assert settings("cifar10", "fixmatch", *batch) == [128, 1, "constant"]
    assert settings("cifar10", "acr", *batch) == [64, 2, "fixmatch"]
    assert settings("cifar10", "supervised", "train.rate") == [0.1]
    for cell, temperature, mix in (("cifar10", 1.5, "labeled"), ("cifar10-uniform", 0.3, "estimate")):
        assert settings(cell, "fixmatch+daso", "daso.mix_temperature") == [temperature]
        assert settings(cell, "fixmatch+darp", "darp.pool_mix") == [mix]
    assert settings("stl10", "fixmatch+darp", "darp.pool_mix") == ["estimate"]
    assert settings("imagenet127", "fixmatch+cossl", "train.optimizer", "cossl.view") == ["adamw", "weak"]
    assert settings("imagenet127", "acr", "acr.tau") == [0.5]
    assert settings("imagenet127", "simpro", "simpro.tau", "simpro.pool_ratio") == [1, 2]
    assert settings("cifar100", "cpe", "cpe.tail_from", "train.steps") == [0.7, 262_144]
    assert config("cifar100", "acr", recipe="published").model == "wrn-28-8"
    assert config("cifar100", "acr", recipe="published", model="wrn-28-2").model == "wrn-28-2"


@pytest.mark.parametrize(
    ("cell", "method", "options", "momentum", "padding", "labeled_in_pool"),
    [
        ("cifar10", "acr", {}, 0.001, "reflect", True),
        ("stl10", "acr", {}, 0.001, "reflect", False),
        ("stl10", "fixmatch", {"recipe": "paper"}, 0.001, "reflect", False),
        ("imagenet127", "acr", {}, 0.1, "reflect", True),
        ("cifar10", "acr", {"recipe": "paper", "model": "resnet50"}, 0.1, "reflect", True),
        ("imagenet127", "acr", {"model": "wrn-28-2"}, 0.001, "reflect", True),
        ("cifar10", "fixmatch", {}, 0.1, "reflect", False),
        ("cifar10", "darp+crt", {}, 0.1, "zeros", True),
        ("cifar10", "cossl", {}, 0.001, "zeros", True),
        ("cifar10", "tras", {}, 0.001, "zeros", False),
        ("imagenet127", "cossl", {}, 0.1, "zeros", True),
    ],
)
def test_the_released_programs_details(cell, method, options, momentum, padding, labeled_in_pool):
    found = config(cell, method, **{"recipe": "published"} | options)
    assert (found.recipe.norm_momentum, found.views.padding) == (momentum, padding)
    assert found.recipe.labeled_in_pool == labeled_in_pool


def test_fit_gives_resnet50_the_papers_batch_norm_too():
    assert PRESETS["paper"].recipe_for("resnet50") == config("cifar10", "acr", model="resnet50").recipe


def test_the_sweep_gives_daso_logit_adjustment():
    assert {method for _, method in select(["sweep"])} == {canonical("daso+la"), "acr"}


@pytest.mark.parametrize("name", PRESETS)
def test_the_shared_recipes_are_those_of_fit(name):
    preset, found = PRESETS[name], config("cifar10", "daso", recipe=name)
    assert (found.recipe, found.model) == (preset.recipe, preset.network_for(preset.recipe.steps))
    long_run = RunSpec(make_protocol(recipe=name, steps=10**6), parse_cell("cifar10"), "acr", 0)
    assert long_run.config(10, 10**6).model == preset.sizes[-1].network


def test_one_recipe_for_all_uses_no_knowledge_of_the_pool():
    configs = [config(cell, method) for cell in ("cifar10", "cifar100-reversed") for method in ("daso", "darp", "acr")]
    assert len({(each.recipe, each.views, each.model) for each in configs}) == 1
    assert [each.parts for each in configs[:3]] == [each.parts for each in configs[3:]]


def test_a_methods_setting_names_a_row_and_any_other_a_protocol():
    def paths(*overrides):
        return [spec.path for spec in plan(["cifar10"], ["fixmatch", "acr"], [0], make_protocol(overrides=overrides))]

    (fixmatch, acr), tuned = paths(), paths("acr.tau=1")
    assert tuned == [fixmatch, acr.parent.with_name("acr,acr.tau=1") / "seed0"]
    assert paths("engine.compile=off") == [fixmatch, acr]
    assert paths("train.rate=0.1")[0].parts[0] != fixmatch.parts[0]
    with pytest.raises(UserError, match=r"no setting 'daso\.mix_temperature'"):
        paths("daso.mix_temperature=1")


def test_seeds():
    assert parse_seeds("3, 10-12,11") == [3, 10, 11, 12]
    for text in ("", "-1", "3-1", "one", "0-999999"):
        with pytest.raises(UserError, match="seeds"):
            parse_seeds(text)
