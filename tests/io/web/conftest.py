from support.web_fixtures import _recognizers, eileen, grace, server

__all__ = ["_recognizers", "eileen", "grace", "server"]
