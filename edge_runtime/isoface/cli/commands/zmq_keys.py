"""Generate the keys that let a client connect to 'isoface run --zmq' over a network.

isoface zmq-keys keys laptop
isoface run 0 --zmq-address 'tcp://*:5570' --zmq-keys keys
"""

import argparse
from pathlib import Path

from isoface.cli.output import emit_result
from isoface.io.zmq.auth import add_client
from isoface.messages.serialization import make_message
from isoface.utils.user_paths import expand_home


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        type=Path,
        metavar="DIR",
        help="the server's key directory; created if missing",
    )
    parser.add_argument("client", help="a name for the client to authorize")


def run(args: argparse.Namespace) -> None:
    client_directory = add_client(expand_home(args.directory), args.client)
    emit_result(
        args,
        make_message("keys", client=args.client, folder=str(client_directory)),
        f"Authorised {args.client}. Move {client_directory} to that machine, for Client(keys=...).",
    )
