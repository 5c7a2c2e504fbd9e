"""The JSON messages of the CLI, ZeroMQ and HTTP."""
