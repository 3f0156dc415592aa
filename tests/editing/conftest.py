from tests.server.conftest import environ, postgresql  # noqa: F401
