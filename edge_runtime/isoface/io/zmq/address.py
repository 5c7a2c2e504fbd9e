"""One address for all four sockets: a directory of IPC files, or the first of four TCP ports."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from isoface.errors import IsofaceError
from isoface.io.hosts import is_loopback
from isoface.utils.user_paths import expand_home, get_user_directory

Channel = Literal["results", "events", "commands", "frames"]
CHANNELS = get_args(Channel)


@dataclass(frozen=True)
class Address:
    directory: Path | None = None
    host: str = ""
    port: int = 0

    def __str__(self) -> str:
        return f"ipc://{self.directory}" if self.directory else f"tcp://{self.host}:{self.port}"

    def get_endpoint(self, channel: Channel) -> str:
        if self.directory:
            return f"{self}/{channel}.sock"
        return f"tcp://{self.host}:{self.port + CHANNELS.index(channel)}"


def parse_address(text: str | None, *, has_keys: bool) -> Address:
    """A non-loopback host requires CURVE keys, since results too contain names and positions."""
    if text is None:  # not the runtime directory, which a service and a login session do not share
        return Address(get_user_directory("data") / "zmq")
    if ipc := re.fullmatch(r"ipc://([^\0\n]+)", text):
        return Address(expand_home(ipc[1]).absolute())
    tcp = re.fullmatch(r"tcp://([\w.*-]+|\[[\w:.%]+\]):(\d{1,5})", text, re.ASCII)
    if not tcp or not 0 < int(tcp[2]) <= 2**16 - len(CHANNELS):
        raise IsofaceError(
            f"Invalid ZeroMQ address {text!r}; use ipc://DIRECTORY or tcp://HOST:PORT."
        )
    host = "127.0.0.1" if tcp[1] == "localhost" else tcp[1]
    if not has_keys and not is_loopback(host):
        raise IsofaceError(
            f"{text} is not a loopback address, so it requires keys; see 'isoface zmq-keys --help'."
        )
    return Address(host=host, port=int(tcp[2]))
