"""The console's listening socket, allowed host names and bearer token."""

import os
import re
import secrets
import socket
import ssl
import tempfile
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TextIO

from isoface.errors import IsofaceError
from isoface.io.hosts import is_loopback, parse_ip_address
from isoface.utils.user_paths import expand_home

DEFAULT_ADDRESS = "127.0.0.1:8750"
HOST_PATTERN = r"([\w.-]+|\[[\w:.]+\])"
TOKEN_PATTERN = r"[\w-]{20,200}"


class Door(AbstractContextManager["Door"]):
    """The console's listener. Port 0 selects a free port.

    `certificate` is a PEM file that includes the private key. `token_file` persists the token
    across restarts.
    """

    def __init__(
        self,
        address: str | None = None,
        certificate: Path | None = None,
        token_file: Path | None = None,
    ) -> None:
        self._host, port = parse_address(address or DEFAULT_ADDRESS, is_encrypted=bool(certificate))
        self.certificate = certificate and _validate_certificate(expand_home(certificate))
        self.scheme = "https" if certificate else "http"
        self.token = (
            _load_or_create_token(expand_home(token_file)) if token_file else _generate_token()
        )
        self._token_file = token_file
        self._resources = ExitStack()
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            self.socket = socket.create_server((self._host.strip("[]"), port), family=family)
        except OSError as error:
            cause = (error.strerror or "").partition(" (")[0]
            raise IsofaceError(
                f"Cannot listen at {self._host}:{port} ({cause}); choose another web address."
            ) from None
        self.origin = (
            f"{self.scheme}://{_get_display_host(self._host)}:{self.socket.getsockname()[1]}"
        )

    def __exit__(self, *_: object) -> None:
        self.socket.close()
        self._resources.close()

    @property
    def url(self) -> str:
        """The token is in the URL fragment, which browsers do not send to servers or their logs."""
        return f"{self.origin}/#token={self.token}"

    def format_startup_message(self, stream: TextIO) -> str:
        """The line to print on `stream`: with the token on a terminal, else its file's path."""
        if stream.isatty():
            return f"The console is at {self.url}"
        if self._token_file is None:
            descriptor, path = tempfile.mkstemp(prefix="isoface-", suffix=".token")  # mode 0600
            self._token_file = Path(path)
            self._resources.callback(self._token_file.unlink, missing_ok=True)
            with os.fdopen(descriptor, "w") as file:
                print(self.token, file=file)
        return f"The console is at {self.origin}/ and its token is in {self._token_file}"

    def accepts_host(self, host_header: str) -> bool:
        return is_allowed_host(host_header, self._host)


def parse_address(text: str, *, is_encrypted: bool) -> tuple[str, int]:
    """A non-loopback host requires TLS, because face images, names and the token are sent."""
    match = re.fullmatch(rf"(?:{HOST_PATTERN}?:)?(\d{{1,5}})", text, re.ASCII)
    if not match or int(match[2]) >= 2**16:
        raise IsofaceError(f"Invalid web address {text!r}; use PORT or HOST:PORT.")
    host = (match[1] or "localhost").lower()
    if not (is_encrypted or is_loopback(host)):
        raise IsofaceError(
            f"{text} is not a loopback address, so it requires a certificate; "
            "provide one, or bind to 127.0.0.1 and use an SSH tunnel."
        )
    return "127.0.0.1" if host == "localhost" else host, int(match[2])


def is_allowed_host(host_header: str, bind_host: str) -> bool:
    """Whether `host_header` names this machine. Rejecting other names prevents DNS rebinding.

    The port is ignored, since a tunnel's local port may differ.
    """
    if not (match := re.fullmatch(rf"{HOST_PATTERN}(:\d{{1,5}})?", host_header.lower(), re.ASCII)):
        return False
    if is_loopback(host := match[1]) or is_loopback(bind_host):
        return is_loopback(host)
    hostname = socket.gethostname().lower()
    return parse_ip_address(host) is not None or host in (bind_host, hostname, f"{hostname}.local")


def _get_display_host(host: str) -> str:
    return (
        socket.gethostname()
        if (ip_address := parse_ip_address(host)) and ip_address.is_unspecified
        else host
    )


def _generate_token() -> str:
    return secrets.token_urlsafe(24)


def _load_or_create_token(path: Path) -> str:
    try:
        with suppress(FileExistsError):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            with os.fdopen(descriptor, "w") as file:
                print(_generate_token(), file=file)
        token = path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise IsofaceError(
            f"Cannot use the token file {path} ({error.strerror}); choose another."
        ) from None
    if not re.fullmatch(TOKEN_PATTERN, token, re.ASCII):
        raise IsofaceError(
            f"{path} contains no valid token (20 to 200 letters, digits, '-' and '_'); "
            "specify a file that does not exist yet to generate one."
        )
    return token


def _validate_certificate(certificate: Path) -> Path:
    try:
        # Without `password`, OpenSSL would prompt on the terminal for an encrypted key.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, password="")
    except OSError:
        raise IsofaceError(
            f"Cannot load {certificate}; use one PEM file with a certificate and unencrypted key."
        ) from None
    return certificate
