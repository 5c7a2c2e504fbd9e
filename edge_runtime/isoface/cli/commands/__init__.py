"""One module for each built-in subcommand."""
