import zlib
from pathlib import Path

import pytest

from support import World
from support.sizes import size

SERVERS = {"postgresql": "postgres_world", "pgbouncer": "bouncer_world"}


def pytest_collection_modifyitems(config, items):
    """Through PgBouncer, CI runs a fixed share of the suite, and `make prove` all of it."""
    left_out = {
        item
        for item in items
        if item.path.parent == Path(__file__).parent
        and hasattr(item, "callspec")
        and item.callspec.params.get("world") == "pgbouncer"
        and zlib.crc32(item.name.encode()) % size(8, 1)
    }
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(params=["sqlite", *(pytest.param(n, marks=pytest.mark.long) for n in SERVERS)])
def world(request, tmp_path, actlatch_receiver):
    """The behaviour suite runs on each store."""
    if request.param in SERVERS:
        yield request.getfixturevalue(SERVERS[request.param])
    else:
        world = World(tmp_path, actlatch_receiver)
        yield world
        world.close()
