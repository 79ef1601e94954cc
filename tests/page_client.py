"""Talking to a labeling page as its own script does."""

import json
import time
import urllib.error
import urllib.request

import pandas

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(address, body=None, **headers):
    """The status and the content."""
    data = None if body is None else json.dumps(body).encode()
    try:
        with _DIRECT.open(urllib.request.Request(address, data, {"Content-Type": "application/json"} | headers)) as got:
            return got.status, got.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


def until(look):
    """The first true result. The limit only ends a test that would hang."""
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


def read_table(path):
    return pandas.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


class Client:
    def __init__(self, address):
        self.address = address

    def ask(self, route, expect=200, **body):
        status, content = fetch(self.address + route, None if route == "status" or "burst" in route else body)
        assert status == expect, content
        return json.loads(content)

    def settled(self):
        """The status, once every image is read and the head has learned every label."""

        def look():
            status = self.ask("status")
            assert not status["problem"]
            return status["read"] == status["images"] and not status["learning"] and status

        return until(look)

    def screen(self, screen, **body):
        self.settled()
        return until(lambda: not (page := self.ask(f"screen/{screen}", **body)).get("waiting") and page)

    def tiles(self, **filters):
        """All that Browse lists, by file name."""
        found, filters = [], {"flag": "all", "order": "name"} | filters
        while len(found) < (page := self.screen("browse", start=len(found), **filters))["total"]:
            found += page["tiles"]
        return found

    def give(self, tiles, label, route="labels", **more):
        """`label` is a name, or a function of a tile."""
        images = [
            {"id": tile["id"], "was": tile["label"], "label": label(tile) if callable(label) else label}
            for tile in tiles
        ]
        for name in dict.fromkeys(image["label"] for image in images if image["label"]):
            self.ask("classes/add", name=name)
        return self.ask(route, images=images, **more)

    def counts(self):
        return {entry["name"]: entry["labels"] for entry in self.ask("status")["classes"]}
