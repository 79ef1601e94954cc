"""What each screen offers, and what its labels mean to `fit`."""

import io
import shutil
from collections import Counter

import numpy as np
import pytest
from page_client import fetch, read_table, until
from pictures import colour_folders, encoded, noisy, put
from PIL import Image

import tailwise
from tailwise.cli.main import main
from tailwise.data.dataset import gather
from tailwise.data.listing import list_labeled


def truth(tile):
    return tile["name"].split("/")[0]


def teach(page, *names, each=5):
    page.give([tile for name in names for tile in page.tiles(folder=name)[:each]], truth)


def audit(page, size):
    names = {tile["id"]: truth(tile) for tile in page.tiles()}
    page.screen("audit")
    page.ask("audit/draw", size=size)
    while tiles := (screen := page.screen("audit"))["tiles"]:
        assert all(tile.keys() == {"id", "label"} and not tile["label"] for tile in tiles)
        page.give(tiles, lambda tile: names[tile["id"]], "audit/labels")
    return screen["figures"]


@pytest.fixture
def own(tmp_path):
    """Class folders, with a green image filed as red."""
    folder = colour_folders(tmp_path / "own", {"red": 12, "green": 13}, seed=5)
    (folder / "green/012.png").rename(folder / "red/stray.png")
    return folder


def test_groups_of_like_images_come_first_and_later_offer_the_classes_that_are_missing(serve):
    page = serve()
    tiles = page.screen("label")["tiles"]
    kinds = {(tile["group"], truth(tile)) for tile in tiles}
    assert len(kinds) == 8 and {name for _, name in kinds} == {"red", "green", "blue", "yellow"}
    teach(page, "red", "green", each=10)
    assert {truth(tile) for tile in page.screen("label", view="groups")["tiles"][:10]} == {"blue", "yellow"}


def test_the_head_learns_and_each_view_offers_its_own_images(serve):
    page = serve()
    teach(page, "red", "green", each=15)
    teach(page, "blue", "yellow", each=2)
    tiles = page.screen("label")["tiles"]
    assert len(tiles) == 40 and all(tile["guess"] == truth(tile) and not tile["label"] for tile in tiles)
    assert not {tile["id"] for tile in tiles} & {
        tile["id"] for tile in page.screen("label", passed=[tile["id"] for tile in tiles])["tiles"]
    }
    assert list(map(truth, page.screen("label", view="surest", name="yellow")["tiles"])) == ["yellow"] * 4
    like = page.screen("label", view="like", image=page.tiles(folder="yellow")[0]["id"])["tiles"]
    assert list(map(truth, like[:4])) == ["yellow"] * 4


def test_no_label_of_the_page_measures_a_recall_or_a_fit(serve, table, pool, backbone, tmp_path):
    page = serve()
    teach(page, "red", "green")
    page.give(page.screen("label", view="surest", name="red")["tiles"][:20], "red", bulk=True)
    page.give(page.tiles(folder="blue")[:1], "")
    page.screen("fix")
    assert [entry["recall"] for entry in page.settled()["classes"]] == [None, None]
    assert Counter(read_table(table)["how"]) == {"page-v1:picked": 10, "page-v1:bulk": 20, "page-v1:skipped": 1}
    model = tailwise.fit(table, pool, out=tmp_path / "run", mode="probe", **backbone)
    assert model.report(json=True)["balanced_accuracy"] is None


def test_a_wrong_label_in_a_folder_is_corrected_in_the_table_alone(serve, own, table):
    files, page = sorted(own.rglob("*")), serve(own)
    (suspect,) = page.screen("fix")["tiles"]
    assert (suspect["name"], suspect["label"], suspect["other"]) == ("red/stray.png", "red", "green")
    recalls = {entry["name"]: (entry["recall"], entry["tested"]) for entry in page.settled()["classes"]}
    assert recalls == {"green": (1, 12), "red": (12 / 13, 13)}
    page.give([suspect], "green")
    assert not page.screen("fix")["tiles"]
    assert [entry["tested"] for entry in page.settled()["classes"]] == [12, 12]
    assert Counter(gather([own, table]).labeled.labels) == serve(own).counts() == {"red": 12, "green": 13}
    assert sorted(own.rglob("*")) == files


def test_a_label_that_was_kept_is_not_asked_about_again(serve, own):
    page = serve(own)
    page.give(page.screen("fix")["tiles"], "red")
    assert not serve(own).screen("fix")["tiles"]


def test_renaming_and_merging_reach_the_labels_of_folders_and_can_be_undone(serve, own, table):
    page = serve(own)
    teach(page, "blue", each=3)
    page.ask("classes/rename", name="red", to="rouge")
    merge = page.ask("classes/rename", name="blue", to="green")
    labeled = gather([own, table]).labeled
    assert Counter(labeled.labels) == page.counts() == {"green": 15, "rouge": 13}
    assert sum(labeled.active) == 3
    page.ask("undo", **merge)
    assert "has labels" in page.ask("classes/remove", 409, name="blue")["error"]
    assert page.counts() == serve(own).counts() == {"green": 12, "rouge": 13, "blue": 3}


def test_an_audit_sees_through_wrong_bulk_labels_and_trains_nothing(serve, table):
    page = serve()
    teach(page, "red", "green", "blue")
    page.give(page.tiles(folder="green")[5:25], "red", bulk=True)
    figures = audit(page, 80)
    counts = {row["name"]: (136 * row["low"], 136 * row["high"]) for row in figures["counts"]}
    for name, count in {"red": 70, "green": 40, "blue": 20, "yellow": 6}.items():
        assert counts[name][0] - 1e-6 <= count <= counts[name][1] + 1e-6
    assert figures["bulk"]["value"] == 0 and figures["accuracy"]["value"] < 1 and figures["labels_to_halve"] > 0
    assert len(read_table(table)) == 35 and page.counts()["yellow"] == 0
    assert {entry["name"]: entry["recall"] for entry in page.settled()["classes"]}["yellow"] == 0
    page.ask("classes/rename", name="yellow", to="gold")
    assert "gold" in set(read_table(table.with_name("labels-audit.csv"))["label"])


def test_an_audit_allows_for_unmet_classes_and_is_set_aside_when_the_pool_changes(serve, pool, table):
    page = serve()
    teach(page, "red", "green")
    met = audit(page, 20)["balanced"]
    for number in range(12):
        page.ask("classes/add", name=f"unmet {number}")
    wider = page.screen("audit")["figures"]["balanced"]
    assert wider["low"] < met["low"] / 3 and wider["high"] > met["high"] and wider["value"] == met["value"]
    assert audit(serve(), 20)["labels"] > 20
    put(pool / "red/new.png", 1)
    page = serve()
    assert [page.screen("audit")[key] for key in ("outdated", "figures")] == [True, None]
    assert audit(page, 25)["labels"] == 25
    assert len(read_table(table.with_name("labels-audit-2.csv"))) == 40


def test_a_run_lends_its_classes_and_the_commands_accept_the_pages_audit(serve, own, pool, table, backbone, tmp_path):
    model = tailwise.fit(own, out=tmp_path / "run", mode="probe", **backbone)
    page = serve(run=model.run)
    until(lambda: page.ask("status")["run"]["read"] == 136)
    for name, count in {"red": 70, "green": 40}.items():
        assert [tile["guess"] for tile in page.tiles(model="head", folder=name)] == [name] * count
    assert page.counts() == {"green": 0, "red": 0}
    figures, sample = audit(page, 60), table.with_name("labels-audit.csv")
    assert model.evaluate(sample)["accuracy"] == pytest.approx(figures["accuracy"]["value"], abs=1e-4)
    assert model.count(pool, audit=sample)["share"].sum() == pytest.approx(1)


def test_browsing_by_class_confidence_folder_and_flag(serve, pool):
    put(pool / "red/broken.png", b"not a picture")
    shutil.copy(pool / "red/000.png", pool / "red/copy.png")
    page = serve()
    teach(page, "red", "green", each=12)
    greens = Counter(map(truth, page.tiles(name="green", flag="unlabeled", least=90)))
    assert (greens["green"], greens["red"]) == (28, 0)
    confidences = [tile["confidence"] for tile in page.tiles(flag="unlabeled", order="least-sure", most=99)]
    assert confidences == sorted(confidences) and confidences[-1] <= 0.99
    assert Counter(map(truth, page.tiles(flag="unfamiliar")))["blue"] == 20
    assert [tile["name"] for tile in page.tiles(flag="unreadable")] == ["red/broken.png"]
    offered = page.screen("label", view="like", image=page.tiles(folder="red")[0]["id"])["tiles"]
    assert not {"red/broken.png", "red/copy.png"} & {tile["name"] for tile in offered}


def test_the_zoom_has_the_whole_frame_and_the_others_of_its_group(serve, pool, tmp_path):
    put(pool / "wide.tif", encoded(np.tile(noisy(0), (10, 40, 1)), "TIFF"))
    rows = "File,Site\nwide.tif,a\nred/000.png,b\nblue/000.png,a\n"
    page = serve(pool=put(tmp_path / "list.csv", rows.encode()), images=pool, columns="path=File,group=Site")
    sizes = [Image.open(io.BytesIO(fetch(f"{page.address}{kind}/0")[1])).size for kind in ("picture", "thumbnail")]
    assert sizes == [(640, 160), (320, 80)]
    assert [tile["name"] for tile in page.ask("burst/0")["tiles"]] == ["wide.tif", "blue/000.png"]


def test_suggest_needs_no_run(pool, backbone, tmp_path):
    out = tmp_path / "first.csv"
    with pytest.raises(SystemExit, match="0"):
        main(f"suggest {pool} -n 8 --out {out} --model {backbone['model']} --img-size 28".split())
    first = read_table(out)
    first.assign(label=first["path"].str.split("/").str[1]).to_csv(out, index=False)
    labeled = list_labeled(out)
    assert set(labeled.labels) == {"red", "green", "blue", "yellow"} and labeled.active == [True] * 8


@pytest.mark.parametrize("size", [1, 2, 7])
def test_every_screen_works_on_a_tiny_pool_until_it_is_all_labeled(serve, tmp_path, size):
    page = serve(pool=colour_folders(tmp_path / "tiny", {"red": size - size // 2, "blue": size // 2}))
    for _ in range(size):
        page.give(page.screen("label")["tiles"][:1], truth)
        assert not page.screen("fix")["tiles"] and page.ask("burst/0")["tiles"]
    assert not any(page.screen("label", view=view)["tiles"] for view in ("useful", "groups", "surest", "like"))
    if size > 1:
        figures = audit(page, 80)
        assert (figures["accuracy"], figures["labels_to_halve"]) == (None, 0)
        assert sorted(round(size * row["low"]) for row in figures["counts"]) == [size // 2, size - size // 2]


def test_a_pool_that_cannot_be_read_says_so(serve, tmp_path):
    page = serve(pool=put(tmp_path / "broken/a.png", b"text").parent)
    assert "None of the images can be read" in until(lambda: page.ask("status")["problem"])
