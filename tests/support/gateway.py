"""A gateway in front of the shop server, with the SDK's real client."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters

from actlatch import Engine, Policy
from actlatch.gateway.calls import ToolCalls
from actlatch.gateway.server import Manner, opened

SHOP = Path(__file__).parents[1] / "gateway/shop_server.py"
ASKING = SHOP.with_name("asking_server.py")


def policy(rules="", mode="live"):
    targets = "" if "targets" in rules else 'targets = ["*"]'
    return f"""
mode = "{mode}"
[operations.look]
adapter = "mcp"
kind = "read"
targets = ["look"]
[operations.wipe]
adapter = "mock"
targets = ["*"]
[operations.send]
adapter = "mcp"
{targets}
{rules}
"""


def text(result):
    return "\n".join(part.text for part in result.content if part.type == "text")


async def until(check):
    async with asyncio.timeout(30):
        while not check():
            await asyncio.sleep(0.01)


def over_stdio(folder, *argv, flags=(), **options):
    """A client of the real command."""
    words = ["-m", "actlatch", "mcp", *flags, "--", *map(str, argv)]
    return Client(
        StdioServerParameters(command=sys.executable, args=words, cwd=folder, env=dict(os.environ)),
        **options,
    )


class Shop:
    def __init__(self, world):
        # Apart from the store's folder, which is searched for what it must not hold.
        self.world, self.folder = world, Path(f"{world.folder}-shop")
        self.folder.mkdir()
        self.argv = [sys.executable, "-S", str(SHOP), str(self.folder)]

    @asynccontextmanager
    async def client(self, rules="", mode="live", protocol="auto", by=None, manner=None, **options):
        """A client of a new gateway in this process, and an operator's `engine` beside it.

        `argv` may also be a `Remote`.
        """
        destination = getattr(self.argv, "destination", None)
        rules = Policy.parse(policy(rules, mode))
        self.calls = ToolCalls(
            rules, store=self.world.store(), mode=None, by=by, destination=destination
        )
        self.engine = Engine(self.calls.policy, store=self.world.store())
        self.world.engines += (self.calls, self.engine)
        async with (
            opened(self.calls, self.argv, Manner(**manner or {})) as gateway,
            Client(gateway.server, mode=protocol, **options) as client,
        ):
            yield client

    @property
    def effects(self):
        file = self.folder / "effects"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    @property
    def about(self):
        return json.loads((self.folder / "about").read_text())

    def declare(self, input, output=None):
        """The schemas that `send` has in each server that starts from here on."""
        (self.folder / "schemas").write_text(json.dumps([input, output or {"type": "object"}]))

    def ask_as(self, era):
        """From here on, start the server that asks questions: "legacy" or "modern"."""
        self.argv = [sys.executable, "-S", str(ASKING), str(self.folder), era]

    def go(self):
        (self.folder / "go").touch()
