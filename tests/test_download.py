"""Downloading the PISA zip, from a server on the loopback interface."""

import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from types import SimpleNamespace

import pytest

from aqcfa.errors import DataError
from aqcfa.study.pisa.download import MAX_RETRIES, download_archive
from aqcfa.study.pisa.stored import pisa_record
from aqcfa.study.storage.provenance import stamp


def build_zip(content):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("students.sav"), content * 100)
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    """Serve a zip of the request's path, after one response for each entry of `faults`."""
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    state = SimpleNamespace(faults=[], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            fault = state.faults.pop(0) if state.faults else ""
            if fault == "no response":
                return
            body = b"<html>" if fault == "page" else build_zip(self.path)
            self.send_response(fault if isinstance(fault, int) else 200)
            if fault != "cut, no length":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:200] if str(fault).startswith("cut") else body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        state.address = f"http://127.0.0.1:{http.server_port}"
        yield state
        http.shutdown()


@pytest.mark.parametrize("fault", [503, 429, "cut", "cut, no length", "no response"])
def test_a_transient_error_is_retried(server, tmp_path, fault):
    server.faults = [fault] * MAX_RETRIES
    assert download_archive(f"{server.address}/a", tmp_path).read_bytes() == build_zip("/a")
    assert len(server.requests) == MAX_RETRIES + 1


@pytest.mark.parametrize(("fault", "request_count"), [(404, 1), ("page", 1), (503, 5), ("cut", 5)])
def test_a_failed_download_changes_nothing_and_names_the_remedy(
    server, tmp_path, fault, request_count
):
    archive = download_archive(f"{server.address}/a", tmp_path)
    files = sorted(archive.parent.iterdir())
    server.faults = [fault] * 10
    with pytest.raises(DataError, match="--config pisa_file=PATH"):
        download_archive(f"{server.address}/b", tmp_path)
    assert sorted(archive.parent.iterdir()) == files
    assert download_archive(f"{server.address}/a", tmp_path).read_bytes() == build_zip("/a")
    assert server.requests == ["/a", *["/b"] * request_count]


def test_each_url_is_fetched_once_and_the_earlier_zip_is_kept(server, tmp_path):
    for path in ["/a", "/a", "/b", "/b"]:
        archive = download_archive(server.address + path, tmp_path)
        assert archive.read_bytes() == build_zip(path)
    assert server.requests == ["/a", "/b"]
    assert archive.with_suffix(".aside1.zip").read_bytes() == build_zip("/a")


@pytest.mark.parametrize(
    "content", [b"", build_zip("/a")[:200], build_zip("/a").replace(b"/a", b"/b", 1)]
)
def test_a_damaged_zip_is_fetched_again(server, tmp_path, content):
    download_archive(f"{server.address}/a", tmp_path).write_bytes(content)
    assert download_archive(f"{server.address}/a", tmp_path).read_bytes() == build_zip("/a")


@pytest.mark.parametrize(("path", "requests"), [("/a", []), ("/b", ["/b"])])
def test_an_earlier_versions_zip_has_the_url_of_its_tables(server, tmp_path, path, requests):
    settings = {"source": f"{server.address}/a"}
    for directory in ("pisa", "tables"):
        (tmp_path / directory).mkdir()
    pisa_record(tmp_path, settings).write_text(json.dumps(stamp(settings) | {"checksums": {}}))
    (tmp_path / "pisa/SPSS_STU_QQQ.zip").write_bytes(build_zip("/a"))
    assert download_archive(server.address + path, tmp_path).read_bytes() == build_zip(path)
    assert server.requests == requests
