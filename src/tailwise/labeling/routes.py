"""The page's requests. An image is asked for by its number, never by a path."""

from pathlib import Path
from typing import Any, TypeVar

from flask import Blueprint, Response, abort, request, send_file

import tailwise.report
from tailwise.core.errors import UserError
from tailwise.core.run_files import REPORT
from tailwise.data.limits import UnreadableImage
from tailwise.data.page_rows import How
from tailwise.labeling import screens
from tailwise.labeling.auditing import draw_sample
from tailwise.labeling.browsing import BrowseFilter
from tailwise.labeling.pictures import FULL, THUMBNAIL, companions, picture
from tailwise.labeling.screens import Json
from tailwise.labeling.workbench import Workbench

T = TypeVar("T")
MOST_AUDITED = 2000  # in one draw; a day's work
REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def _field(name: str, default: T) -> T:
    """Of the request's JSON object. It must have the type of `default`."""
    body = request.get_json()
    value = body.get(name, default) if isinstance(body, dict) else None
    if type(value) is not type(default):
        abort(400, f"`{name}` must be of type {type(default).__name__}.")
    return value


def _image(number: Any, bench: Workbench) -> int:
    if type(number) is not int or not 0 <= number < len(bench.collection):
        abort(404, "There is no such image.")
    return number


def _labels(bench: Workbench, key: str) -> dict[int, str]:
    items: list[Any] = _field("images", [])
    if not all(isinstance(item, dict) and isinstance(item.get(key), str) for item in items):
        abort(400, f"Each image needs an `id` and a `{key}`.")
    return {_image(item.get("id"), bench): item[key] for item in items}


def file_routes(bench: Workbench) -> Blueprint:
    routes = Blueprint("files", __name__, static_folder="static")

    @routes.get("/")
    def page() -> Response:
        return routes.send_static_file("index.html")

    @routes.get("/report.css")
    def report_style() -> Response:
        return send_file(Path(tailwise.report.__file__).with_name("report.css"))

    @routes.get("/report")
    def report() -> Response:
        if bench.run is None or not (path := bench.run.folder.absolute() / REPORT).is_file():
            abort(404, "There is no report yet.")
        return Response(path.read_bytes(), mimetype="text/html", headers={"Content-Security-Policy": REPORT_POLICY})

    @routes.get("/<any(thumbnail, picture):kind>/<int:number>")
    def image(kind: str, number: int) -> Response:
        try:
            data = bench.collection.catalog.read(_image(number, bench))
            content = picture(data, FULL if kind == "picture" else THUMBNAIL, bench.embedder.decoding)
        except UnreadableImage as error:
            abort(404, str(error))
        # The address holds this sitting's token, so a number never comes to mean another image.
        return Response(content, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=3600"})

    return routes


def screen_routes(bench: Workbench) -> Blueprint:
    routes = Blueprint("screens", __name__)

    def passed() -> list[int]:
        return [_image(number, bench) for number in _field("passed", list[Any]())]

    @routes.get("/status")
    def status() -> Json:
        return screens.status(bench)

    @routes.post("/screen/label")
    def label() -> Json:
        image = _image(_field("image", 0), bench)
        return screens.label_screen(bench, _field("view", "useful"), _field("name", ""), image, passed())

    @routes.post("/screen/fix")
    def fix() -> Json:
        return screens.fix_screen(bench, passed())

    @routes.post("/screen/audit")
    def audit() -> Json:
        return screens.audit_screen(bench, _field("model", "run"), figures_only=_field("figures", False))

    @routes.post("/screen/browse")
    def browse() -> Json:
        least, most = _field("least", 0) / 100, _field("most", 100) / 100
        flag, order = _field("flag", BrowseFilter.flag), _field("order", BrowseFilter.order)
        wanted = BrowseFilter(_field("name", ""), least, most, _field("folder", ""), flag, order)
        return screens.browse_screen(bench, wanted, _field("model", "run"), _field("start", 0))

    @routes.get("/burst/<int:number>")
    def burst(number: int) -> Json:
        likeness = bench.outlook.likeness if bench.outlook else None
        title, images = companions(_image(number, bench), bench.collection.catalog, likeness)
        return {"title": title, "tiles": screens.tiles(bench, bench.book.now, images)}

    return routes


def change_routes(bench: Workbench) -> Blueprint:
    """Each answers once its change is on disk, with the `step` that `undo` takes."""
    routes, book = Blueprint("changes", __name__), bench.book

    @routes.post("/labels")
    def assign() -> Json:
        labels, how = _labels(bench, "label"), How.BULK if _field("bulk", False) else How.PICKED
        step, stale = book.assign(labels, how, _labels(bench, "was"))
        return {"step": step, "stale": stale, "tiles": screens.tiles(bench, book.now, labels)}

    @routes.post("/audit/labels")
    def assign_audited() -> Json:
        labels = _labels(bench, "label")
        tiles = [{"id": image, "label": label} for image, label in labels.items()]
        return {"step": book.assign_audited(labels), "stale": [], "tiles": tiles}

    @routes.post("/audit/draw")
    def draw() -> Json:
        size, population, guesses = _field("size", 0), bench.population, bench.guesses(_field("model", "run"))
        if not 1 <= size <= MOST_AUDITED:
            raise UserError(f"A draw takes from 1 to {MOST_AUDITED:,} images.")
        if not (population and guesses):
            raise UserError("An audit needs every image read, and labels of two classes.")
        draw_sample(book, population, guesses, size)
        return {}

    @routes.post("/classes/add")
    def add_class() -> Json:
        return {"name": book.add_class(_field("name", ""))}

    @routes.post("/classes/rename")
    def rename_class() -> Json:
        return {"step": book.rename_class(_field("name", ""), _field("to", ""))}

    @routes.post("/classes/remove")
    def remove_class() -> Json:
        return {"step": book.remove_class(_field("name", ""))}

    @routes.post("/undo")
    def undo() -> Json:
        book.undo(_field("step", 0))
        return {}

    @routes.post("/fit/start")
    def start_fit() -> Json:
        bench.start_fit()
        return {}

    @routes.post("/fit/stop")
    def stop_fit() -> Json:
        if bench.fit:
            bench.fit.stop()
        return {}

    return routes
