"""HTTPS, against a server on loopback that has a certificate of its own."""

import base64
import hashlib
import json
import ssl
import subprocess
import urllib.parse
from pathlib import Path

import pandas as pd
import pytest
from conftest import assert_same, command_fit, command_predict, mixed, run
from servers import Proxy, serving

PASSWORD, SIGNATURE = "dummy-p%40ssword", "dummy%2Fsignature"


class Files(Proxy):
    """Serves the working folder. As with a signed address, only GET is allowed."""

    def answer(self, body):
        address = urllib.parse.urlsplit(self.path)
        name = urllib.parse.parse_qs(address.query).get("file", [urllib.parse.unquote(address.path[1:])])[0]
        if name == "moved.csv":
            return 302, [("Location", "/d.csv"), ("Content-Length", 0)], b""
        if self.command != "GET" or not Path(name).is_file():
            return 404, [("Content-Length", len(self.path))], self.path.encode()
        data = Path(name).read_bytes()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= len(data):
            return 416, [("Content-Length", 0)], b""
        etag = self.server.etag.format(hashlib.sha256(data).hexdigest())
        if self.headers["If-Match"] and etag.startswith("W/"):
            return 412, [("Content-Length", 0)], b""
        headers = [("Content-Range", f"bytes {first}-{last}/{len(data)}"), ("Content-Length", last + 1 - first)]
        return 206, headers + [("ETag", etag)] * bool(etag), data[first : last + 1]


@pytest.fixture
def web():
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    )
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(["openssl", *request.split(), *extensions.split()], capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    mixed().to_parquet("d.parquet", row_group_size=1000)
    mixed().to_csv("d.csv", index=False)
    with serving(handler=Files, tls=tls) as server:
        server.env, server.etag = {"SSL_CERT_FILE": "cert.pem"}, '"{}"'
        server.signed = lambda name: f"https://me:{PASSWORD}@{server.host}/{name}?sig={SIGNATURE}"
        yield server


def has_secret(text):
    return "dummy" in text


def failure(web, *arguments, status=1):
    done = run(*arguments, env=web.env)
    assert done.returncode == status and not has_secret(done.stderr), done.stderr
    return done.stderr


def test_files_and_models_are_read(web):
    mixed().to_json("a b.jsonl.gz", orient="records", lines=True, double_precision=15)
    expected = command_fit("-i", "d.parquet", "-l", 3)
    for name in ("d.parquet", "d.csv", "a%20b.jsonl.gz", "moved.csv", "get?file=d.parquet"):
        assert_same(command_fit("-i", f"https://{web.host}/{name}", "-l", 3, env=web.env), expected)
    twice = [f"https://{web.host}/get?file={name}" for name in ("d.csv", "d.parquet", "d.csv&sig=1")]
    assert command_fit("-i", *twice, env=web.env)["rows"] == 6000
    remote = command_predict("-m", web.signed("ridge-model.json"), "-i", web.signed("d.csv"), env=web.env)
    pd.testing.assert_frame_equal(remote, command_predict("-i", "d.csv"))
    assert "can only be read" in failure(web, "-i", "d.csv", "-o", web.signed("m.json"), status=2)


def test_secrets_reach_the_server_and_nothing_else(web):
    seen = set()
    web.fault = lambda request: seen.add((request.headers["Authorization"], request.path.split("?")[1]))
    rows = ["-i", web.signed("d.csv")]
    said = ""
    for arguments in (
        [*rows, "--dry-run"],
        [*rows, "--state", "out/s", "--validate", web.signed("d.parquet"), "-o", "out/m.json", "--json"],
        ["scan", *rows, "-o", "out/d.moments"],
        ["-i", web.signed("out/d.moments"), "-o", "out/of-moments.json"],
        ["report", "-m", web.signed("out/m.json"), *rows, "-o", "out/report.html"],
        ["evaluate", "-m", web.signed("out/m.json"), *rows],
        ["export", "-m", web.signed("out/m.json"), "--format", "sql", "-o", "out/m.sql"],
    ):
        Path("out").mkdir(exist_ok=True)
        done = run(*arguments, env=web.env)
        assert done.returncode == 0, done.stderr
        said += done.stdout + done.stderr
    assert seen == {("Basic " + base64.b64encode(b"me:dummy-p@ssword").decode(), f"sig={SIGNATURE}")}
    stored = [path.read_text("latin-1") for path in Path("out").rglob("*") if path.is_file()]
    assert len(stored) > 5 and not any(map(has_secret, [said, *stored]))
    assert f"https://{web.host}/d.csv, line 2" in failure(web, *rows, "--weight", "city", "--missing", "drop")
    assert "404" in failure(web, "-i", web.signed("absent.csv"))
    assert "http:// addresses are not read" in failure(web, "-i", web.signed("d.csv").replace("https", "http"))


@pytest.mark.parametrize(("etag", "reused"), [('"{}"', 1), ('W/"{}"', 1), ("", 0)])
def test_the_state_goes_by_the_version_and_not_by_the_signature(web, etag, reused):
    def files_reused(signature):
        done = run("-i", web.signed("d.csv") + signature, "--state", "s", "--json", env=web.env)
        return json.loads(done.stdout)["files_reused"]

    web.etag = etag
    assert [files_reused("1"), files_reused("2")] == [0, reused]
    Path("d.csv").write_text(Path("d.csv").read_text().replace("1", "2"))
    assert files_reused("2") == 0


def test_faults_are_retried_or_clear(web):
    source = ["-i", web.signed("d.csv"), "-l", 3]
    faults = ["drop", "cut", None, (503, ""), (429, "")]
    web.fault = lambda request: faults.pop() if faults else None
    assert_same(command_fit(*source, env=web.env), command_fit("-i", "d.csv", "-l", 3))
    assert faults == []
    web.fault = lambda request: "whole"
    assert "ignores requests for a range" in failure(web, *source)
    web.fault = lambda request: (403, request.path)
    assert "403 Forbidden" in failure(web, *source)

    def rewrite(request):
        # The size stays, and this server ignores If-Match.
        if len(web.requests) == 3:
            Path("d.csv").write_text(Path("d.csv").read_text().replace("1", "2"))

    web.requests, web.fault = [], rewrite
    assert "changed during the run" in failure(web, *source)
    Path("d.csv").write_text("")
    assert "empty" in failure(web, *source)


def test_an_unknown_certificate_is_refused(web):
    web.env = {}
    assert "certificate" in failure(web, "-i", web.signed("d.csv")) and web.requests == []
