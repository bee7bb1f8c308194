"""An index behind TLS, and a forward proxy, both on the loopback address."""

import base64
import select
import socket
import ssl
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit

from tests.support.server import Site


def _server_context(certificate, client_authority=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    if client_authority:
        client_authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class SecureSite(Site):
    def __init__(self, certificate, client_authority=None):
        self.context = _server_context(certificate, client_authority)
        super().__init__()
        self.url = f"https://127.0.0.1:{self.server_port}"

    def finish_request(self, request, client_address):
        with suppress(OSError), self.context.wrap_socket(request, server_side=True) as secured:
            super().finish_request(secured, client_address)


class _Relay(StreamRequestHandler):
    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        headers = list(iter(lambda: self.rfile.readline().strip(), b""))
        proxy = self.server
        proxy.asked.append((method, target))
        if proxy.login and not any(base64.b64encode(proxy.login.encode()) in h for h in headers):
            self.wfile.write(b"HTTP/1.0 407 Proxy Authentication Required\r\n\r\n")
            return
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        assert address.hostname == "127.0.0.1"
        with socket.create_connection((address.hostname, address.port)) as origin:
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                kept = [h for h in headers if not h.lower().startswith((b"proxy-", b"connection"))]
                # HTTP/1.0, so that the origin closes and the next request comes here afresh.
                lines = [f"{method} {address.path} HTTP/1.0".encode(), *kept, b"", b""]
                origin.sendall(b"\r\n".join(lines))
                answer = origin.makefile("rb").read()
                self.wfile.write(answer.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
                return
            other = {origin: self.connection, self.connection: origin}
            while ready := select.select(other, [], [], 5)[0]:
                if not (data := ready[0].recv(1 << 16)):
                    return
                other[ready[0]].sendall(data)


class Proxy(ThreadingTCPServer):
    """Relays to the loopback address only. With a certificate, it is itself reached by TLS."""

    daemon_threads = True

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.context = certificate and _server_context(certificate)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"{'https' if certificate else 'http'}://{self.address}"
        self.asked, self.login = [], None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request, client_address):
        with suppress(OSError, ValueError):
            if self.context:
                request = self.context.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
