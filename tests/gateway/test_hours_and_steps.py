"""An agent's call meets `hours` and `requires` as any other request does."""

import pytest

from actlatch import Engine, Policy, Request
from support.gateway import policy, text

pytestmark = [pytest.mark.anyio, pytest.mark.long]

RULES = """
approval = true
hours = { from = "09:00", to = "17:00", zone = "UTC" }
requires = [{ operation = "wipe", id = "wipe:{payload.to}" }]
"""


@pytest.mark.parametrize("kind", ["action", "repeatable"])
async def test_an_approved_call_waits_for_its_step_and_for_the_hours(shop, actlatch_clock, kind):
    actlatch_clock.set("2030-01-07T10:00Z")
    async with shop.client(f'kind = "{kind}"{RULES}') as client:

        async def call():
            return text(await client.call_tool("send", {"to": "ana", "text": "hi"}))

        assert "requires a confirmed wipe" in await call()
        with Engine(Policy.parse(policy()), store=shop.world.store()) as program:
            program.run(Request("wipe:ana", "wipe", "ana")).unwrap()
        await call()
        (held,) = shop.engine.list(state="held")
        shop.engine.approve(held.id)
        actlatch_clock.set("2030-01-07T17:00Z")
        assert "before 2030-01-08T09:00:00Z" in await call()
        assert shop.effects == []
        actlatch_clock.set("2030-01-08T09:00Z")
        await call()
        assert len(shop.effects) == 1
