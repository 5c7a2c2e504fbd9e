import http.client
import socket
import ssl
import subprocess
import sys
from shutil import which

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isoface import IsofaceError, Recognizer
from isoface.io.web import Console, Door
from isoface.io.web.listener import is_allowed_host, parse_address
from isoface.io.web.middleware import (
    IMAGE_UPLOAD_PATH,
    MAX_JSON_BYTES,
    MAX_UPLOAD_BYTES,
    STATIC_DIRECTORY,
)
from support.web_server import ConsoleServer, make_api_client


@pytest.fixture(scope="module")
def server():
    with Recognizer(threads=1) as recognizer, ConsoleServer(recognizer) as console_server:
        yield console_server


def request_status(server, method, path, **headers):
    """Send a request with exactly `headers` and no body, and return the status code."""
    connection = http.client.HTTPConnection(*server.listener.socket.getsockname(), timeout=60)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    status = connection.getresponse().status
    connection.close()
    return status


def test_every_route_requires_token(server):
    paths = server.api.get("/openapi.json").json()["paths"] | {"/api/openapi.json": ["get"]}
    assert len(paths) > 15
    token = server.listener.token
    for path, methods in paths.items():
        for method in map(str.upper, methods):
            assert request_status(server, method, path) == 401
    for authorization in ("Bearer", f"Bearer {token[:-1]}", f"Basic {token}", "Bearer é"):
        assert request_status(server, "GET", "/api/people", Authorization=authorization) == 401
    assert request_status(server, "GET", f"/api/people?token={token}") == 401
    assert request_status(server, "GET", "/api/people", Authorization=f"bearer {token}") == 200


def test_static_files_are_public_and_self_contained(server):
    for file in STATIC_DIRECTORY.iterdir():
        assert request_status(server, "GET", f"/{file.name}") == 200
        assert "://" not in file.read_text().replace("http://www.w3.org/2000/svg", "")
    assert server.api.get(f"{server.listener.origin}/%2e%2e/middleware.py").status_code == 404


def test_responses_forbid_caching_and_cross_origin_scripts(server):
    for path in (f"{server.listener.origin}/", "/people", "/people/nobody"):
        headers = server.api.get(path).headers
        assert headers["Cache-Control"] == "no-store"
        assert "default-src 'none'; script-src 'self';" in headers["Content-Security-Policy"]


def test_host_and_origin_are_validated_with_valid_token(server):
    def get_status(**headers):
        return server.api.get("/people", headers=headers).status_code

    assert get_status(Origin=server.listener.origin) == 200
    assert get_status(Host="localhost:9000", Origin="http://localhost:9000") == 200  # a tunnel
    assert get_status(Host="robot.example") == 403
    assert get_status(Host="localhost.example") == 403
    assert get_status(Origin="http://robot.example") == 403
    assert get_status(Origin="http://127.0.0.1:1") == 403
    assert get_status(Origin="null") == 403


def test_non_loopback_bind_allows_ip_addresses_and_own_hostname():
    for host in ("192.0.2.7:8750", "[2001:db8::1]", f"{socket.gethostname()}.local:1", "localhost"):
        assert is_allowed_host(host, "0.0.0.0")
    assert is_allowed_host("Robot.example:8750", "robot.example")
    assert not is_allowed_host("other.example", "0.0.0.0")
    assert not is_allowed_host("192.0.2.7", "127.0.0.1")


@settings(derandomize=True)
@given(st.text("al1.:@[]/- \n"), st.sampled_from(["localhost", "127.0.0.1", "[::1]"]))
def test_host_with_loopback_substring_is_rejected(text, loopback_host):
    assert not is_allowed_host(f"{loopback_host}{text}.example", "127.0.0.1")
    assert not is_allowed_host(f"x{text}{loopback_host}", "127.0.0.1")


def test_oversized_request_is_rejected_before_body_is_read(server):
    def get_status(path, **headers):
        return request_status(
            server, "POST", path, Authorization=f"Bearer {server.listener.token}", **headers
        )

    assert get_status(IMAGE_UPLOAD_PATH, Content_Length=MAX_UPLOAD_BYTES + 1) == 413
    assert get_status("/api/enrollments/live", Content_Length=MAX_JSON_BYTES + 1) == 413
    assert get_status(IMAGE_UPLOAD_PATH, Transfer_Encoding="chunked") == 411


def test_parse_address_validates_format_and_encryption():
    assert parse_address("9000", is_encrypted=False) == ("127.0.0.1", 9000)
    assert parse_address("[::1]:9000", is_encrypted=False) == ("[::1]", 9000)
    assert parse_address("0.0.0.0:9000", is_encrypted=True) == ("0.0.0.0", 9000)
    for text in ("0.0.0.0:9000", "[::]:9000", "robot.example:9000"):
        with pytest.raises(IsofaceError, match="requires a certificate"):
            parse_address(text, is_encrypted=False)
    for text in ("server", "65536", "http://127.0.0.1:9000"):
        with pytest.raises(IsofaceError, match="Invalid web address"):
            parse_address(text, is_encrypted=True)


def test_port_in_use_error_includes_port(server):
    port = server.listener.socket.getsockname()[1]
    with pytest.raises(IsofaceError, match=rf"{port} \(Address already in use\)"):
        Door(str(port))


def test_token_is_random_unless_persisted_in_private_file(tmp_path):
    def get_token(file=None):
        with Door("0", token_file=file) as listener:
            return listener.token

    file = tmp_path / "token"
    assert get_token() != get_token()
    assert get_token(file) == get_token(file) == file.read_text().strip()
    assert file.stat().st_mode & 0o777 == 0o600
    for weak_token in ("", "secret"):
        file.write_text(weak_token)
        with pytest.raises(IsofaceError, match="contains no valid token"):
            get_token(file)
        assert file.read_text() == weak_token


@pytest.mark.skipif(not which("openssl"), reason="openssl generates the certificate")
def test_certificate_enables_https(server, tmp_path):
    pem = tmp_path / "robot.pem"
    with pytest.raises(IsofaceError, match="one PEM file"):
        Door("0", pem)
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=robot -keyout robot.pem"
    output_options = "-out robot.pem -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        f"{command} {output_options}".split(), cwd=tmp_path, check=True, capture_output=True
    )
    with (
        Door("0", pem) as listener,
        Console(listener, server.recognizer, "a test"),
        make_api_client(listener.url, verify=ssl.create_default_context(cafile=pem)) as api,
    ):
        assert listener.url.startswith("https://")
        assert api.get("/people", headers={"Origin": listener.origin}).json()["total"] == 0


def test_missing_dependency_error_names_web_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("isoface.io.web")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(IsofaceError, match=r"isoface\[web\]"):
        __import__("isoface.io.web")
