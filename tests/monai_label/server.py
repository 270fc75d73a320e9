"""A live MONAI Label server on loopback, and a small client for it."""

import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from tests.helpers import ROOT

APP = ROOT / "tools" / "monai_label"
BOUNDARY = "lesionkit-test-boundary"


class Client:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(self, method, path, query=None, form=(), body=None, headers=None):
        """`form` holds pairs, in which a Path is an upload and anything else is sent as JSON."""
        data, headers = None, dict(headers or {})
        if form:
            data, headers["Content-Type"] = _multipart(form), f"multipart/form-data; boundary={BOUNDARY}"
        elif body is not None:
            data, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
        url = f"{self.url}{path}?{urllib.parse.urlencode(query or {})}"
        try:
            return self.opener.open(urllib.request.Request(url, data, headers, method=method), timeout=300)
        except urllib.error.HTTPError as response:
            return response

    def json(self, *arguments, status=200, **options):
        with self.send(*arguments, **options) as response:
            content = response.read()
        assert response.status == status, content
        return json.loads(content)

    def infer(self, model, image="", uploads=None, session_id="", status=200, **params):
        query = {"image": image, "session_id": session_id, "output": "json"}
        if not isinstance(image, str):  # Files on the server go in the parameters, but Label insists on an `image`.
            query["image"], params["image"] = "files", image
        return self.json(
            "POST", f"/infer/{model}", query, [("params", params), *(uploads or {}).items()], status=status
        )

    def refusal(self, *arguments, **options):
        return self.infer(*arguments, status=400, **options)["detail"]

    def set_info(self, image, **info):
        self.json("PUT", "/datastore/image/info", {"image": image}, [("info", info)])


def _multipart(form):
    parts = []
    for name, value in form:
        upload = isinstance(value, Path)
        file_name = f'; filename="{value.name}"' if upload else ""
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{file_name}\r\n\r\n'
        parts += [head.encode(), value.read_bytes() if upload else json.dumps(value, default=str).encode(), b"\r\n"]
    return b"".join(parts) + f"--{BOUNDARY}--\r\n".encode()


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)


@contextmanager
def serving(command, folder):
    """Runs `command` with a free `--port`, in `folder`, which gets its log and its sessions."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = folder / "server.log"
    environment = os.environ | {"MONAI_LABEL_SESSION_PATH": str(folder / "sessions")}

    def listening():
        assert process.poll() is None, log.read_text()[-3000:]
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("w") as stream:
        arguments = [*map(str, command), "--port", str(port)]
        process = subprocess.Popen(arguments, stdout=stream, stderr=stream, cwd=folder, env=environment)
    try:
        wait_for(listening)
        yield Client(port)
    finally:
        process.terminate()
        try:
            process.wait(120)
        finally:
            process.kill()
