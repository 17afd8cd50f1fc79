import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def shop(world):
    from mcp_support import Shop

    return Shop(world)
