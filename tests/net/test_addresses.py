"""A burst of look-ups can lose a packet, which costs five seconds."""

import socket
from unittest.mock import Mock


def test_a_host_is_looked_up_once_for_all_its_connections(site, http, monkeypatch):
    look_up = Mock(wraps=socket.getaddrinfo)
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    site.files["/file"] = b"content"
    url = f"http://localhost:{site.server_port}/file"
    with http.open(url), http.open(url):  # The first is still open, so the second connects anew.
        assert [call.args[0] for call in look_up.call_args_list] == ["localhost", "127.0.0.1"]
