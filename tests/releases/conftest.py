import pytest

from support import World


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.long)])
def store_kind(request):
    return request.param


@pytest.fixture
def world(request, store_kind, tmp_path, actlatch_receiver):
    """An upgrade is tested on each store."""
    if store_kind == "postgresql":
        yield request.getfixturevalue("postgres_world")
    else:
        world = World(tmp_path, actlatch_receiver)
        yield world
        world.close()
