"""No label is lost, no file of the user's is changed, and nobody else is served."""

import errno
import subprocess
import sys
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from page_client import Client, fetch, read_table, until
from pictures import put

import tailwise
from tailwise.data.listing import list_labeled


def test_the_command_prints_its_address_and_a_saved_label_survives_a_kill(pool, table, backbone, serve):
    command = [sys.executable, "-m", "tailwise", "label", pool, "--out", table, "--no-browser", "--img-size", "28"]
    with subprocess.Popen([*command, "--model", backbone["model"]], stdout=subprocess.PIPE, text=True) as process:
        try:
            page = Client(process.stdout.readline().strip())
            assert page.address.startswith("http://127.0.0.1:")
            with pytest.raises(tailwise.UserError, match="Another `tailwise label`"):
                serve()
            page.ask("classes/add", name="unused")
            page.give(page.tiles(folder="red")[:3], "red")
        finally:
            process.kill()
    assert serve().counts() == {"unused": 0, "red": 3}


def test_a_full_disk_saves_nothing_and_loses_nothing(serve, table, monkeypatch):
    page = serve()
    tiles = page.tiles()
    page.give(tiles[:2], "blue")
    before, write = table.read_bytes(), Path.write_bytes

    def half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", half)
        assert "disk is full" in page.give(tiles[2:9], "blue", expect=507)["error"]
    assert (table.read_bytes(), page.counts(), list(table.parent.glob(".*partial"))) == (before, {"blue": 2}, [])
    page.give(tiles[9:10], "blue")
    assert len(read_table(table)) == 3


def test_a_tab_does_not_overwrite_or_undo_what_another_has_done_since(serve, table):
    page = serve()
    tiles = page.tiles()[:3]
    first = page.give(tiles[:2], "one")
    assert page.give(tiles[1:], "two", bulk=True)["stale"] == [tiles[1]["id"]]
    page.give(first["tiles"][:1], "three")
    page.ask("undo", step=first["step"])
    assert read_table(table)["label"].tolist() == ["three", "two"]
    page.ask("classes/rename", name="two", to="deux")
    assert "renamed" in page.ask("labels", 409, images=[{"id": 9, "was": "", "label": "two"}])["error"]


def test_edits_made_in_a_spreadsheet_are_never_written_over(serve, table):
    page = serve()
    page.give(page.tiles()[:2], "blue")
    read_table(table).assign(label=["navy", "blue"], note=["dark", ""]).to_csv(table, index=False, sep=";")
    assert "Another program" in page.give(page.tiles()[5:6], "blue", expect=409)["error"]
    page = serve()
    page.give(page.tiles()[:1], "teal")
    assert read_table(table)[["label", "note"]].to_numpy().tolist() == [["teal", "dark"], ["blue", ""]]


def test_labels_of_another_pool_stay_in_the_table(serve, pool, table):
    page = serve()
    page.give(page.tiles(folder="red")[:2], "red")
    page = serve(pool=pool / "blue")
    page.give(page.tiles()[:1], "blue")
    assert list_labeled(table).labels == ["red", "red", "blue"]


@pytest.mark.parametrize("header", ["path,label", "path,label,how"])
def test_a_table_of_the_users_own_is_not_taken_for_the_pages(serve, table, header):
    own = put(table, f"{header}\npool/red/000.png,red\n".encode()).read_bytes()
    with pytest.raises(tailwise.UserError, match="is no table of"):
        serve()
    with pytest.raises(tailwise.UserError, match="table of images itself"):
        serve(table, force=True)
    assert table.read_bytes() == own
    assert serve(force=True).counts() == {}


def test_names_stay_text_and_slips_are_refused_as_they_are_typed(serve, table):
    page, names = serve(), ["=SUM(A1)", 'a,"b"', "007", "NA", "赤", "unknown", "?", "-1", "1.0", "a;b", "'x"]
    for tile, name in zip(page.tiles(), names, strict=False):
        page.give([tile], name)
    assert "'=SUM" in table.read_text(encoding="utf-8")
    assert list_labeled(table).labels == list(serve().counts()) == names
    page = serve()
    for name, reason in {"na": "nearly the same", " ": "needs a name", "x" * 300: "longer"}.items():
        assert reason in page.ask("classes/add", 409, name=name)["error"]


def test_only_the_printed_address_is_served(serve):
    page = serve()
    parts = urlsplit(page.address)
    root = f"http://{parts.netloc}"
    for route in ("", "status", "thumbnail/0", "static/main.js"):
        assert fetch(page.address + route, Origin=root)[0] == 200
        assert fetch(f"{root}/{route}")[0] == fetch(f"{root}/{'x' * 32}/{route}")[0] == 403
        assert fetch(page.address + route, Host=f"example.invalid:{parts.port}")[0] == 403
    for origin in ("http://example.invalid", "http://127.0.0.1:1", "null"):
        assert fetch(page.address + "classes/add", {"name": "x"}, Origin=origin)[0] == 403
    for route in ("picture/136", "picture/-1", "picture/red/000.png", "static/..%2Fserver.py"):
        assert fetch(page.address + route)[0] == 404
    assert fetch(page.address + "labels", {"images": [{"id": -1, "label": "", "was": ""}]})[0] == 404
    assert fetch(page.address + "labels", {"images": "all"})[0] == 400
    assert page.counts() == {}


def test_the_browser_is_given_an_address_that_works_once(pool, table, backbone, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    with tailwise.label(pool, out=table, wait=False, **backbone) as page:
        (address,) = until(lambda: opened)
        assert urlsplit(page.address).path.strip("/") not in address
        assert [fetch(address)[0], fetch(address)[0]] == [200, 403]
        with pytest.raises(tailwise.UserError, match="another --port"):
            tailwise.label(pool, out=table.with_name("other.csv"), port=urlsplit(address).port, **backbone)
