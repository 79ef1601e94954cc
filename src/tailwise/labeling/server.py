"""Serving the page to its owner's browser, and to nobody else."""

import errno
import logging
import mimetypes
import secrets
import socket
import threading
from typing import Any

from flask import Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from waitress import create_server, wasyncore
from werkzeug.exceptions import HTTPException

from tailwise.core.errors import UserError
from tailwise.labeling.routes import change_routes, file_routes, screen_routes
from tailwise.labeling.workbench import Workbench

HOST = "127.0.0.1"
THREADS = 8  # a browser opens six connections, and a save must not wait behind its thumbnails
LARGEST_REQUEST = 2**22
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def build_app(bench: Workbench, authority: str, token: str, tickets: set[str]) -> Flask:
    """The token starts every path. A cookie would not do, as browsers send those to every port of a host.

    Each of the `tickets` leads to the page once.
    """
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as plain text, which browsers will not run
    app = Flask(__name__, static_folder=None)
    for routes in (file_routes, screen_routes, change_routes):
        app.register_blueprint(routes(bench), url_prefix=f"/{token}")

    @app.before_request
    def guard() -> ResponseReturnValue | None:
        origin = f"http://{authority}"
        if request.headers.get("Host") != authority or request.headers.get("Origin", origin) != origin:
            abort(403, "This page answers only at the address that `tailwise label` printed.")
        given = request.path.split("/")[1]
        if given in tickets:
            tickets.discard(given)
            return redirect(f"/{token}/")
        if not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "Open the whole address that `tailwise label` printed. It changes at every start.")
        return None

    @app.after_request
    def protect(response: Response) -> Response:
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> ResponseReturnValue:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(UserError)
    def explain(error: UserError) -> ResponseReturnValue:
        return {"error": str(error)}, 409

    @app.errorhandler(OSError)
    def not_written(error: OSError) -> ResponseReturnValue:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        reason = "The disk is full. Free some space, and try again" if is_full else error.strerror or str(error)
        return {"error": f"{reason}. Everything saved before is safe."}, 507

    return app


def listen(port: int) -> socket.socket:
    """On this machine only. Port 0 takes any that is free."""
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port} ({error}). Give another --port, or leave it out.") from None


class PageServer:
    def __init__(self, bench: Workbench, listening: socket.socket) -> None:
        port, token = listening.getsockname()[1], secrets.token_urlsafe(24)
        authority = HOST if port == 80 else f"{HOST}:{port}"
        self._root, self._tickets = f"http://{HOST}:{port}", set[str]()
        self.address = f"{self._root}/{token}/"
        self._channels: dict[int, Any] = {}
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns whenever a request has to wait
        self._server: Any = create_server(
            build_app(bench, authority, token, self._tickets),
            map=self._channels,
            sockets=[listening],
            threads=THREADS,
            max_request_body_size=LARGEST_REQUEST,
        )
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def one_time_address(self) -> str:
        """To start a browser with, as other users of the machine can read its command line."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return f"{self._root}/{ticket}"

    def close(self) -> None:
        self._server.task_dispatcher.shutdown()  # lets a save finish
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
        self._thread.join()
