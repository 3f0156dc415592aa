import pytest

from palisade_lab import postgres

pytest.register_assert_rewrite("tests.server.support")


@pytest.fixture(scope="session")
def postgresql():
    with postgres.running() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def environ(request, tmp_path):
    """The environment of a new store, in each database."""
    environ = {"PALISADE_DATA_DIR": str(tmp_path / "data")}
    if request.param == "postgresql":
        environ["PALISADE_DATABASE_URL"] = request.getfixturevalue("postgresql").new_database()
    return environ
