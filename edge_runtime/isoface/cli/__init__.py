"""The `isoface` command.

Each subcommand is one lazily imported module with two functions:

    def add_arguments(parser: argparse.ArgumentParser) -> None: ...
    def run(args: argparse.Namespace) -> None: ...

The module's docstring is its `--help` text, and `args.json` is always defined. `run` writes results
with `isoface.cli.output.emit_result` and fails by raising IsofaceError. `isoface.cli.options` adds
and reads the options for settings.

An offline package registers its module in pyproject.toml, which takes effect at the next install:

    [project.entry-points."isoface.commands"]
    export = "isoface_export.cli.export"

Its optional summary in `isoface --help` is the line `export: SUMMARY` in the docstring of the
module's package, here `isoface_export/cli/__init__.py`. That file is read, not imported.
"""

from isoface.cli.main import main

__all__ = ["main"]
