from cli.conftest import isoface

__all__ = ["isoface"]
