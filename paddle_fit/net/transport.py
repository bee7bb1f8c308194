"""The requests session behind ``Http``. Imported only when the network is really used."""

from __future__ import annotations

import os
import ssl
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import certifi
import requests
import requests.adapters
import urllib3

from paddle_fit.about import __version__
from paddle_fit.errors import BadInput
from paddle_fit.messages import Message, Words
from paddle_fit.messages.credentials import without_credentials
from paddle_fit.net.addresses import remembering_addresses
from paddle_fit.net.pipconfig import PipConfig

FAULTS = (requests.RequestException, urllib3.exceptions.HTTPError, OSError, ValueError)


@contextmanager
def _loading_certificates(path: str, setting: str) -> Iterator[str]:
    try:
        yield os.path.expanduser(path)
    except OSError as error:
        fault = error.strerror or error
        message = Message("net.bad-certificates", path=path, fault=fault, setting=setting)
        raise BadInput(message) from None


def _tls_context(config: PipConfig, *, verify: bool) -> ssl.SSLContext:
    """Trust and present the certificates that pip would."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    settings = {**os.environ, "cert": config.cert or ""}
    setting = next(filter(settings.get, ("cert", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")), None)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif setting:
        with _loading_certificates(settings[setting], setting) as bundle:
            if os.path.isdir(bundle):
                context.load_verify_locations(capath=bundle)
            else:
                context.load_verify_locations(bundle)
    else:
        with _loading_certificates(certifi.where(), "cert") as bundle:
            context.load_verify_locations(bundle)
            context.load_default_certs()
    if config.client_cert:
        with _loading_certificates(config.client_cert, "client-cert") as path:
            context.load_cert_chain(path)
    return context


def _is_well_formed(proxy: str) -> bool:
    try:
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        return False
    # An "@" after the host means that a password has been taken for the host and port.
    return bool(address.host) and "@" not in f"{address.request_uri}{address.fragment}"


class _Adapter(requests.adapters.HTTPAdapter):
    """Shares one TLS context: loading the certificates for each connection is slow."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__(pool_maxsize=64)
        self._context = context
        pools = self.poolmanager.pool_classes_by_scheme
        self.poolmanager.pool_classes_by_scheme = {
            scheme: remembering_addresses(pool) for scheme, pool in pools.items()
        }

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify=False)
        return host, {"ssl_context": self._context, "cert_reqs": self._context.verify_mode.name}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Do nothing, since the TLS context holds the certificates already."""

    def proxy_manager_for(self, proxy: str, **proxy_kwargs: Any) -> Any:
        if proxy.lower().startswith("https:"):
            proxy_kwargs["proxy_ssl_context"] = self._context
        return super().proxy_manager_for(proxy, **proxy_kwargs)

    def send(self, request: requests.PreparedRequest, *args: Any, **kwargs: Any) -> Any:
        proxies = kwargs.get("proxies")
        proxy = proxies and requests.utils.select_proxy(request.url or "", proxies)
        # urllib3's own complaint would quote the password.
        if proxy and not _is_well_formed(proxy):
            raise requests.exceptions.InvalidProxyURL(Message("net.malformed-proxy"))
        return super().send(request, *args, **kwargs)


class Session(requests.Session):
    def __init__(self, config: PipConfig) -> None:
        super().__init__()
        # Some of Paddle's hosts are reported to refuse clients that are not pip.
        self.headers["User-Agent"] = f"paddle-fit/{__version__} (compatible; pip)"
        self.trust_env = not config.no_proxy_env
        self._proxies = {"http": config.proxy, "https": config.proxy} if config.proxy else {}
        self._templates: dict[object, tuple[requests.PreparedRequest, Any]] = {}
        self._trusted = {host.lower() for host in config.trusted_hosts}
        verified = _Adapter(_tls_context(config, verify=True))
        self._unverified = _Adapter(_tls_context(config, verify=False))
        self.mount("https://", verified)
        self.mount("http://", verified)

    def fetch(
        self, url: str, headers: Mapping[str, str], auth: Any, timeout: float
    ) -> requests.Response:
        """Do what ``get`` does, but reads the environment and .netrc only once for each host."""
        origin = (*urlsplit(url)[:2], auth)
        if origin not in self._templates:
            template = self.prepare_request(requests.Request("GET", url, auth=auth))
            settings = self.merge_environment_settings(
                url, dict(self._proxies), stream=True, verify=None, cert=None
            )
            self._templates[origin] = template, settings
        template, settings = self._templates[origin]
        request = template.copy()
        request.prepare_url(url, None)
        request.headers.update(headers)
        if self.cookies or "Cookie" in request.headers:
            request.headers.pop("Cookie", None)
            request.prepare_cookies(self.cookies.copy())
        return self.send(request, timeout=timeout, **settings)

    def get_adapter(self, url: str) -> requests.adapters.BaseAdapter:
        verified = super().get_adapter(url)
        address = urlsplit(url)
        if {address.hostname, address.netloc.lower()} & self._trusted:
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
            return self._unverified
        return verified

    def rebuild_proxies(self, prepared_request: requests.PreparedRequest, proxies: Any) -> Any:
        """Choose the proxy again after a redirect. requests would keep it despite NO_PROXY."""
        kept = proxies if self._proxies else {}
        return super().rebuild_proxies(prepared_request, kept)  # type: ignore[no-untyped-call,unused-ignore]


def describe(fault: BaseException) -> Words:
    """Return the innermost cause of a requests, urllib3 or socket error, in a few words."""
    for _ in range(10):
        inner = fault.__cause__ or fault.__context__
        if inner is None:
            break
        fault = inner
    if fault.args and isinstance(fault.args[0], Message):
        return fault.args[0]
    text = str(getattr(fault, "strerror", None) or fault or type(fault).__name__)
    return without_credentials(text)[:200]
