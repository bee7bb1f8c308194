from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.server import Site
from tests.support.tls import Proxy, SecureSite
from tests.support.wheels import paddle_wheel, save, wheel

trustme = pytest.importorskip("trustme", reason="Wine 8 cannot load it", exc_type=ImportError)
HOST = "127.0.0.1"
AUTHORITY, STRANGER = trustme.CA(), trustme.CA()
GOOD, UNKNOWN = AUTHORITY.issue_cert(HOST), STRANGER.issue_cert(HOST)
EXPIRED = AUTHORITY.issue_cert(HOST, not_after=datetime(2020, 1, 1))
MISNAMED = AUTHORITY.issue_cert("localhost")


@pytest.fixture(autouse=True)
def authorities(isolated, monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)
    AUTHORITY.cert_pem.write_to_path("ca.pem")
    STRANGER.cert_pem.write_to_path("stranger.pem")


@pytest.fixture
def started():
    with ExitStack() as servers:
        yield servers.enter_context


@pytest.fixture
def index(started):
    """Starts an index that has the package app: plain, or behind TLS with the given certificate."""

    def start(*certificates):
        site = started(SecureSite(*certificates) if certificates else Site())
        site.publish(wheel("app", "1"))
        site.publish(wheel("setuptools", "80"))
        return site

    return start


@pytest.fixture
def lock(fit, monkeypatch):
    """Locks that package from a site, with the given variables set."""
    save(Path("wheels"), paddle_wheel())

    def run(site, *words, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return fit(
            f"lock app --upgrade --json --source ./wheels --index-url {site.url}/simple --gpu A100 "
            "--driver 12.6 --python-version 3.11 --platform linux --system-cuda",
            *words,
        )

    return run


def locked(result):
    return result.status == 0 and result.json["packages"]["app"] == "1"


def refused(result, words="certificate verify failed"):
    return result.status == 3 and words in result.err


def pip_conf(text):
    Path("pip.conf").write_text(f"[global]\n{text}\n")
    return {"PIP_CONFIG_FILE": str(Path("pip.conf").absolute())}


def redirect(site, to):
    site.fault = lambda path, _: {"status": 302, "headers": {"Location": to.url + path}}
    return site


@pytest.mark.parametrize(
    ("certificate", "words"),
    [(UNKNOWN, "unable to get local issuer"), (EXPIRED, "has expired"), (MISNAMED, "mismatch")],
)
def test_a_bad_certificate_is_refused(lock, index, certificate, words):
    site = index(certificate)
    assert refused(lock(site, PIP_CERT="ca.pem"), words)
    assert not site.requests and not Path("requirements.lock").exists()


@pytest.mark.parametrize("name", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "pip.conf"])
def test_a_private_authority_counts_once_it_is_named(lock, index, name):
    site = index(GOOD)
    assert refused(lock(site))
    assert locked(lock(site, **pip_conf("cert = ca.pem") if "." in name else {name: "ca.pem"}))


def test_pips_own_setting_beats_the_variable(lock, index):
    assert locked(lock(index(GOOD), PIP_CERT="ca.pem", REQUESTS_CA_BUNDLE="stranger.pem"))
    assert refused(lock(index(UNKNOWN)))


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("PIP_CERT", "cert"),
        ("PIP_CLIENT_CERT", "client-cert"),
        ("REQUESTS_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
    ],
)
@pytest.mark.parametrize("path", ["missing.pem", "empty.pem"])
def test_an_unusable_certificate_file_is_named(lock, index, name, setting, path):
    Path("empty.pem").touch()
    result = lock(index(GOOD), **{name: path})
    assert result.status == 2 and path in result.err and f"`{setting}`" in result.err


def test_a_client_certificate_is_presented(lock, index):
    site = index(GOOD, STRANGER)
    assert lock(site, PIP_CERT="ca.pem").status == 3 and not site.requests
    STRANGER.issue_cert("client").private_key_and_cert_chain_pem.write_to_path("client.pem")
    assert locked(lock(site, PIP_CLIENT_CERT="client.pem"))


def test_a_trusted_host_is_trusted_on_every_port_and_under_that_name_only(lock, index):
    assert refused(lock(index(UNKNOWN), PIP_TRUSTED_HOST="localhost"))
    for certificate in (UNKNOWN, EXPIRED, MISNAMED):
        assert locked(lock(index(certificate), PIP_TRUSTED_HOST=HOST))


def test_a_trusted_port_does_not_cover_another_even_by_a_redirect(lock, index):
    trusted, other = index(UNKNOWN), index(UNKNOWN)
    assert locked(lock(trusted, PIP_TRUSTED_HOST=f"{HOST}:{trusted.server_port}"))
    assert refused(lock(other))
    assert refused(lock(redirect(trusted, to=other))) and not other.requests


def test_a_redirect_to_a_trusted_host_is_followed(lock, index):
    trusted = index(UNKNOWN)
    front = redirect(index(GOOD), to=trusted)
    assert locked(lock(front, PIP_CERT="ca.pem", PIP_TRUSTED_HOST=f"{HOST}:{trusted.server_port}"))


def test_a_requirements_file_can_trust_a_host(lock, index):
    Path("in.txt").write_text(f"--trusted-host {HOST}\n")
    assert locked(lock(index(UNKNOWN), "-r", "in.txt"))


@pytest.mark.parametrize("name", ["PIP_PROXY", "http_proxy", "pip.conf"])
def test_http_goes_through_the_proxy(lock, index, started, name):
    site, proxy = index(), started(Proxy())
    assert locked(
        lock(site, **pip_conf(f"proxy = {proxy.url}") if "." in name else {name: proxy.url})
    )
    assert proxy.asked and len(proxy.asked) == len(site.requests)


@pytest.mark.parametrize("name", ["PIP_PROXY", "HTTPS_PROXY"])
def test_https_is_tunnelled_and_still_verified(lock, index, started, name):
    site, proxy = index(GOOD), started(Proxy())
    assert locked(lock(site, PIP_CERT="ca.pem", **{name: proxy.url}))
    assert set(proxy.asked) == {("CONNECT", f"{HOST}:{site.server_port}")}
    assert refused(lock(index(MISNAMED)))
    assert locked(lock(index(UNKNOWN), PIP_TRUSTED_HOST=HOST))


@pytest.mark.parametrize("certificates", [(), (GOOD,)], ids=["http", "https"])
def test_a_proxy_behind_tls_is_verified_too(lock, index, started, certificates):
    good, bad = started(Proxy(GOOD)), started(Proxy(UNKNOWN))
    assert locked(lock(index(*certificates), PIP_CERT="ca.pem", PIP_PROXY=good.url)) and good.asked
    assert refused(lock(index(*certificates), PIP_PROXY=bad.url)) and not bad.asked


def test_pips_proxy_holds_after_a_redirect(lock, index, started):
    proxy, behind = started(Proxy()), index()
    assert locked(lock(redirect(index(), to=behind), PIP_PROXY=proxy.url))
    assert ("GET", f"{behind.url}/simple/app/") in proxy.asked


def test_pips_proxy_beats_the_variables_and_needs_no_scheme(lock, index, started):
    chosen, other = started(Proxy()), started(Proxy())
    assert locked(lock(index(), PIP_PROXY=chosen.address, http_proxy=other.url))
    assert chosen.asked and not other.asked


@pytest.mark.parametrize("certificates", [(), (GOOD,)], ids=["http", "https"])
def test_no_proxy_exempts_a_host(lock, index, started, certificates):
    proxy = started(Proxy())
    variables = {"http_proxy": proxy.url, "https_proxy": proxy.url, "NO_PROXY": HOST}
    assert locked(lock(index(*certificates), PIP_CERT="ca.pem", **variables)) and not proxy.asked


def test_pip_can_be_told_to_ignore_the_environments_proxy(lock, index, started):
    proxy = started(Proxy())
    assert locked(lock(index(), http_proxy=proxy.url, PIP_NO_PROXY_ENV="1")) and not proxy.asked


def test_no_proxy_holds_after_a_redirect(lock, index, started):
    proxy, exempt = started(Proxy()), index()
    exempt.url = exempt.url.replace(HOST, "localhost")
    front = redirect(index(), to=exempt)
    assert locked(lock(front, http_proxy=proxy.url, NO_PROXY="localhost"))
    assert proxy.asked and all(target.startswith(f"{front.url}/") for _, target in proxy.asked)


@pytest.mark.parametrize("name", ["PIP_PROXY", "ALL_PROXY"])
@pytest.mark.parametrize("certificates", [(), (GOOD,)], ids=["http", "https"])
def test_a_proxys_password_goes_to_the_proxy_alone(lock, index, started, certificates, name):
    site, proxy = index(*certificates), started(Proxy())
    proxy.login = "me:s3cret@1"
    wrong = lock(site, PIP_CERT="ca.pem", **{name: f"http://me:s3cret@{proxy.address}"})
    right = lock(site, **{name: f"http://me:s3cret%401@{proxy.address}"})
    assert refused(wrong, "407") and locked(right)
    assert not any("Proxy-Authorization" in headers for headers in site.asked("/"))
    stored = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert "s3cret" not in f"{wrong}{right}{stored}"


@pytest.mark.parametrize(
    "address",
    [
        f"http://me:s3cret@{HOST}:port",
        f"http://me:s3cret#1@{HOST}",
        f"http://me:s3cret/1@{HOST}",
        f"me:s3cret@{HOST}:port",
        f"gopher://me:s3cret@{HOST}",
        "http://me:s3cret@",
    ],
)
def test_a_malformed_proxy_is_reported_without_its_password(lock, index, address):
    site = index()
    result = lock(site, PIP_PROXY=address)
    assert result.status in (2, 3) and "proxy" in result.err and not site.requests
    assert "s3cret" not in result.out + result.err
