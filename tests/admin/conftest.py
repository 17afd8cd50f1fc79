import pytest

from support import World


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.long)])
def world(request, tmp_path, actlatch_receiver):
    """These tests run on each store."""
    if request.param == "postgresql":
        yield request.getfixturevalue("postgres_world")
    else:
        world = World(tmp_path, actlatch_receiver)
        yield world
        world.close()
