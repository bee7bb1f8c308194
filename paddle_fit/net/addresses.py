"""Looking a host up once for all its connections.

Thirty look-ups at the same moment lose a packet now and then, and the resolver waits five seconds.
"""

from __future__ import annotations

import socket
from typing import Any


def remembering_addresses(pool_class: Any) -> Any:
    """Return a class of urllib3 pools whose connections go where the first one got through."""
    reached: dict[tuple[str, int], str] = {}

    class Connection(pool_class.ConnectionCls):  # type: ignore[misc]
        _dns_host: str

        def _new_conn(self) -> socket.socket:
            name = self._dns_host
            self._dns_host = reached.get((name, self.port), name)
            try:
                connected: socket.socket = super()._new_conn()
                reached[name, self.port] = connected.getpeername()[0]
            except Exception:
                reached.pop((name, self.port), None)
                raise
            finally:
                self._dns_host = name  # TLS checks the certificate against it.
            return connected

    return type(pool_class.__name__, (pool_class,), {"ConnectionCls": Connection})
