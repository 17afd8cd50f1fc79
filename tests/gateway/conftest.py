import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def shop(world):
    from support.gateway import Shop

    return Shop(world)
