"""What the hub's own client makes of a local server's answers, and what the user is then told."""

import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_hub_download

from tailwise.core.errors import UserError
from tailwise.encoders import backbones

ANSWERS = {
    "gated": (401, {"X-Error-Code": "GatedRepo"}),
    "absent": (404, {"X-Error-Code": "RepoNotFound"}),
    "other": (404, {"X-Error-Code": "EntryNotFound"}),
    "expired": (401, {"X-Error-Message": "Invalid credentials in Authorization header"}),
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        status, headers = ANSWERS.get(self.path.split("/")[2], ANSWERS["gated"])
        self.send_response(status)
        for name, value in (headers | {"Content-Length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        local = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path, "token": False}
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)  # whatever the environment says
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(backbones, "try_to_load_from_cache", lambda *_: None)
        monkeypatch.setattr(backbones, "hf_hub_download", lambda *names: hf_hub_download(*names, **local))
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("hf-hub:ann/gated", "ann/gated is gated.*hf auth login"),
        ("resnet18.a1_in1k", "timm/resnet18.a1_in1k is gated"),
        ("hf-hub:ann/absent", "has no model ann/absent"),
        ("hf-hub:ann/too/deep", "has no model.*OWNER/NAME"),
        ("hf-hub:ann/other", "is on the Hugging Face hub, but not with"),
        ("hf-hub:ann/expired", "refused access"),
    ],
)
def test_an_answer_from_the_hub_is_not_blamed_on_the_network(hub, model, message):
    with pytest.raises(UserError, match=message):
        backbones.find_backbone(model)


def test_the_clients_own_error_for_no_connection(hub, monkeypatch, tmp_path):
    monkeypatch.setattr(
        backbones, "hf_hub_download", partial(hf_hub_download, cache_dir=tmp_path, local_files_only=True)
    )
    with pytest.raises(UserError, match="Connect to the network"):
        backbones.find_backbone("hf-hub:ann/gated")
