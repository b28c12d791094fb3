"""An index behind TLS is trusted as uv and pip would trust it."""

import ssl

import pytest
import trustme

from support.index import Index
from support.stubs import make_wheel, write_files
from torchwheel.indexes.client import IndexClient
from torchwheel.indexes.settings import IndexSettings, UnreachableError

pytestmark = pytest.mark.filterwarnings("ignore:Unverified HTTPS")


@pytest.fixture
def page(tmp_path, monkeypatch):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "PIP_TRUSTED_HOST"):
        monkeypatch.delenv(name, raising=False)
    for name in ("UV_SYSTEM_CERTS", "UV_NATIVE_TLS", "UV_NO_CONFIG", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "xdg"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "system.pem")
    with Index(tmp_path / "index", context) as index:
        make_wheel(index.default, "demo", "1.0")
        yield f"{index.url}/simple/demo/"


@pytest.mark.parametrize(
    ("file", "text", "for_uv"),
    [
        ("pip/pip.conf", "[global]\ntrusted-host = a.invalid\n 127.0.0.1", "UV_INSECURE_HOST"),
        ("uv/uv.toml", 'allow-insecure-host = ["127.0.0.1"]', "UV_INSECURE_HOST"),
        ("uv/uv.toml", "system-certs = true", "UV_SYSTEM_CERTS"),
    ],
)
def test_a_setting_on_trust_is_taken_with_the_mirror(
    page, tmp_path, monkeypatch, file, text, for_uv
):
    with pytest.raises(UnreachableError, match="SSLError"):
        IndexClient(IndexSettings.from_environment()).wheels(page, "demo")
    write_files(tmp_path / "xdg", {file: text})
    settings = IndexSettings.from_environment()
    if for_uv == "UV_SYSTEM_CERTS":  # only now, so that OpenSSL alone sees it
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))

    assert IndexClient(settings).wheels(page, "demo")
    assert settings.uv_environ()[for_uv]
