"""Files over HTTP and XRootD, from servers on this machine."""

import functools
import gzip
import http.server
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from events import root_program, value, write

import hepnn

X = np.arange(50.0).tolist()
FORMATS = ["a.root", "a.parquet", "a.h5", "a.npz", "a.csv.gz"]


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("hepnn.readers.remote.PAUSES", [0.0] * 5)


def fill(folder):
    write(folder / "a.root", {"x": X})
    pd.DataFrame({"x": X}).to_parquet(folder / "a.parquet")
    (folder / "a.csv.gz").write_bytes(gzip.compress("\n".join(map(str, ["x", *X])).encode()))
    np.savez(folder / "a.npz", x=X)
    with h5py.File(folder / "a.h5", "w") as file:
        file["x"] = X
    for number, name in enumerate(["runA/1", "runB/1", "runB/10", "runC/2", "runC/old/3"]):
        write(folder / f"{name}.root", {"x": [number]})


GLOBS = {
    "run[BC]/?.root": [1, 3],
    "run?/1.root": [0, 1],
    "runB/*.root:Events": [1, 2],
    "**/[23].root": [3, 4],
}


class Storage(http.server.SimpleHTTPRequestHandler):
    """The server's `fault` gives each request's: a status, "drop", "cut", "whole" or None."""

    def do_GET(self):
        fault = self.server.fault(self)
        path = Path(self.translate_path(self.path))
        if isinstance(fault, int) or not path.exists():
            return self.send_error(fault or 404)
        if fault == "drop":
            return None
        if path.is_dir():
            return super().do_GET()
        content, wanted = path.read_bytes(), re.findall(r"\d+", self.headers.get("Range", ""))
        if ranged := wanted and fault != "whole":
            content = content[int(wanted[0]) : int(wanted[1]) + 1]
        self.send_response(206 if ranged else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    fill(folder := tmp_path_factory.mktemp("served"))
    handler = functools.partial(Storage, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.02], daemon=True).start()
        running.url = f"http://127.0.0.1:{running.server_port}"
        yield running
        running.shutdown()


def twice_in_three(fault):
    """Fails each different request, and its repetition, before it lets one pass."""
    seen = {}

    def decide(request):
        key = request.command, request.path, request.headers.get("Range")
        seen[key] = seen.get(key, 0) + 1
        return fault if seen[key] % 3 else None

    return decide


@pytest.mark.parametrize("fault", [503, "drop", "cut", "whole"])
def test_passing_failures_change_nothing(server, fault):
    server.fault = twice_in_three(fault)
    for name in FORMATS:
        assert value("x", f"{server.url}/{name}") == X


@pytest.mark.parametrize(
    ("status", "requests", "message"), [(503, 6, "after 6 attempts: 503"), (403, 1, "403")]
)
def test_lasting_failures_end(server, status, requests, message):
    commands = []
    server.fault = lambda request: commands.append(request.command) or status
    with pytest.raises(hepnn.HepnnError, match=message):
        value("x", f"{server.url}/a.root")
    assert commands.count("GET") == requests


def test_http_globs_lose_no_folder(server):
    server.fault = twice_in_three(503)
    assert {pattern: value("x", f"{server.url}/{pattern}") for pattern in GLOBS} == GLOBS
    server.fault = lambda request: 503 if "runC" in request.path else None
    with pytest.raises(hepnn.HepnnError, match="503"):
        value("x", f"{server.url}/run*/*.root")


def test_a_page_in_place_of_a_listing_hides_no_file(server):
    server.fault, folder = lambda _: None, server.RequestHandlerClass.keywords["directory"]
    write(folder / "pages/a/x.root", {"x": [1]})
    write(folder / "pages/b/x.root", {"x": [2]})
    (folder / "pages/c").mkdir()
    for name in "bc":
        (folder / f"pages/{name}/index.html").write_text("<html>Welcome</html>")
    assert value("x", f"{server.url}/pages/*/x.root") == [1, 2]
    with pytest.raises(hepnn.HepnnError, match="lists no files"):
        value("x", f"{server.url}/pages/*/*.root")
    shutil.rmtree(folder / "pages")


@pytest.mark.parametrize("query", ["?token=a*b/c&download=1", "?raw"])
def test_a_query_is_no_glob(server, query):
    server.fault = lambda request: None if request.path.endswith(query) else 403
    assert value("x", f"{server.url}/a.csv.gz{query}") == X
    assert value("x", f"{server.url}/run?/1.root{query}") == [0, 1]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "XRootD", None)
    with pytest.raises(hepnn.HepnnError, match=r"root:// needs XRootD.*\[xrootd\]"):
        hepnn.read("root://127.0.0.1:1//a.root")


@contextmanager
def xrootd(program, folder, port):
    config = folder / "xrootd.cfg"
    config.write_text(f"all.export {folder}\nall.adminpath {folder}\nall.pidpath {folder}\n")
    user = ["-R", "nobody"] if os.getuid() == 0 else []
    command = [program, "-c", config, "-p", str(port), "-I", "v4", *user]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(400):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def test_xrootd():
    pytest.importorskip("fsspec_xrootd")
    program = root_program("xrootd")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # pytest's folders are closed to the user that the server runs as.
    with tempfile.TemporaryDirectory() as name:
        fill(folder := Path(name))
        folder.chmod(0o777)
        url = f"root://127.0.0.1:{port}/{folder}"
        with xrootd(program, folder, port):
            assert all(value("x", f"{url}/{name}") == X for name in FORMATS)
            assert {pattern: value("x", f"{url}/{pattern}") for pattern in GLOBS} == GLOBS
            assert value("x", f"{url}/run?/1.root?authz=abc") == [0, 1]
            shutil.copy(folder / "runA/1.root", folder / "runB/2.root")
            assert value("x", f"{url}/runB/?.root") == [1, 0]
            with pytest.raises(hepnn.HepnnError, match=r"ROOT: File stat .* no such file"):
                value("x", f"{url}/none.root")
