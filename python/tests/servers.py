"""Servers on loopback, for the tests of object stores."""

import contextlib
import http.client
import http.server
import logging
import threading

from moto.server import ThreadedMotoServer


@contextlib.contextmanager
def moto_port():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    yield moto.get_host_and_port()[1]
    moto.stop()


class Proxy(http.server.BaseHTTPRequestHandler):
    """Passes requests on to its server's `upstream`, unless `fault` gives "drop", "cut", or a status and a body.

    With "whole", a part of an object is answered as if it were the whole.
    """

    def answer(self, body):
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, body, dict(self.headers))
        response = upstream.getresponse()
        # The body is passed on whole, and the connection is then closed.
        dropped = ("connection", "keep-alive", "transfer-encoding")
        headers = [(name, value) for name, value in response.getheaders() if name.lower() not in dropped]
        with contextlib.closing(upstream):
            return response.status, headers, response.read()

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(f"{self.command} {self.path}")
        fault = self.server.fault(self)
        if fault == "drop":
            return
        if isinstance(fault, tuple):
            status, headers, data = fault[0], [("Content-Length", len(fault[1]))], fault[1].encode()
        else:
            status, headers, data = self.answer(body)
        self.send_response_only(200 if fault == "whole" else status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.server.sent += self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextlib.contextmanager
def serving(upstream=None, handler=Proxy, tls=None):
    """A server that counts requests and can spoil them."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.upstream, server.requests, server.sent, server.fault = upstream, [], 0, lambda request: None
    server.host = f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        yield server
        server.shutdown()
