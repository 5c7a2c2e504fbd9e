"""Dispatches to a subcommand, and maps exceptions to a one-line message and an exit code."""

import argparse
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn

from isoface.cli.output import print_stderr
from isoface.errors import IsofaceError, report_out_of_memory
from isoface.utils.redaction import redact_credentials

BUILT_IN_COMMANDS = {
    "demo": "enroll one person and distinguish them from an unknown person, with no camera",
    "run": "identify the faces in a camera feed, a video or a stream",
    "enroll": "add a person from images, or live from a camera",
    "identify": "identify the faces in images",
    "verify": "check whether two images show the same person",
    "people": "list the enrolled people",
    "forget": "delete a person, or only their learned data",
    "gallery": "back up, restore, export, import, merge, rename, re-embed or check",
    "zmq-keys": "authorize a ZeroMQ client on another machine",
    "models": "fetch or list the model packs",
    "bench": "benchmark the pipeline on this machine",
    "doctor": "check the installation",
}


class CommandParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print_stderr(f"{self.prog}: {redact_credentials(message)}; see '{self.prog} --help'.")
        raise SystemExit(2)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that it cannot encode
    # SIGTERM from a service manager closes videos and galleries, as SIGINT does.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with report_out_of_memory():
            _dispatch_command(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 141
    except IsofaceError as error:
        print_stderr(f"isoface: {error}")
        return 1
    except OSError as error:
        print_stderr(f"isoface: {error.filename or 'I/O error'}: {error.strerror or error}.")
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _dispatch_command(argv: list[str]) -> None:
    modules = {name: f"isoface.cli.commands.{name.replace('-', '_')}" for name in BUILT_IN_COMMANDS}
    for entry_point in metadata.entry_points(group="isoface.commands"):
        modules.setdefault(entry_point.name, entry_point.module)
    name = _build_main_parser(modules).parse_args(argv[:1] or ["--help"]).command

    _configure_logging(verbose=bool({"-v", "--verbose"} & set(argv)))
    try:
        command = import_module(modules[name])
        parser = CommandParser(
            prog=f"isoface {name}",
            description=command.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(parser)
        parser.add_argument("--json", action="store_true", help="print one JSON object per line")
        parser.add_argument("-v", "--verbose", action="store_true", help="show library logs")
        # Intermixed parsing allows options between image paths, but not the subparsers of plugins.
        parse_args = (
            parser.parse_intermixed_args if name in BUILT_IN_COMMANDS else parser.parse_args
        )
        command.run(parse_args(argv[1:]))
    except ImportError as error:
        raise IsofaceError(
            f"'{name}' cannot import a library ({error}); "
            "install the extra that provides it, or run 'isoface doctor'."
        ) from error


def _read_summary(name: str, module: str) -> str:
    """Reads the source of the package of `module`, since an import could be slow or fail."""
    top_level_name, *parts = module.split(".")
    with suppress(OSError, ValueError):
        if parts and (spec := find_spec(top_level_name)) and spec.origin:
            path = Path(spec.origin).parent.joinpath(*parts[:-1], "__init__.py")
            if line := re.search(rf"^{re.escape(name)}: (.+)", path.read_text("utf-8"), re.M):
                return line[1]
    return ""


def _build_main_parser(modules: dict[str, str]) -> CommandParser:
    command_list = "\n".join(
        f"  {name:<13}{BUILT_IN_COMMANDS.get(name) or _read_summary(name, module)}"
        for name, module in modules.items()
    )
    parser = CommandParser(
        prog="isoface",
        usage="isoface COMMAND [options]",
        description=f"Real-time face recognition for robots.\n\ncommands:\n{command_list}",
        epilog="Start with 'isoface demo'. Each command has its own --help.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=modules, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=metadata.version("isoface"))
    return parser


def _configure_logging(verbose: bool) -> None:
    logging.basicConfig(format="%(message)s", level=logging.INFO if verbose else logging.WARNING)
    logging.getLogger("isoface").setLevel(logging.DEBUG if verbose else logging.INFO)
    if not verbose:  # OpenCV and FFmpeg log directly to stderr, including passwords in URLs
        os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
