"""The console's API on a real server on loopback, with a token for each role."""

from contextlib import contextmanager

import httpx
from starlette.applications import Starlette
from starlette.routing import Mount

from actlatch.admin.logins import Logins
from actlatch.console import app
from support import ANY_TARGET
from support.shop import served

OPERATORS = """
[operators]
bot = { may = ["run"] }
viewer = { may = ["view"] }
ann = { may = ["approve", "resolve", "pause", "run"] }
bo = { may = ["approve"] }
cy = { may = ["approve"] }
"""


class Api:
    def __init__(self, engine, url, client):
        self.engine, self.url, self._client = engine, url, client
        self._tokens = {}

    def token(self, name):
        if name not in self._tokens:
            self._tokens[name] = Logins(self.engine).new_token(name)
        return self._tokens[name]

    def send(self, method, path, login="ann", headers=(), **options):
        headers = {"authorization": f"Bearer {self.token(login)}", **dict(headers)}
        return self._client.request(method, self.url + path, headers=headers, **options)

    def get(self, path, login="viewer", **query):
        return self.send("GET", f"/api/{path}", login, params=query)

    def post(self, path, login="ann", **body):
        return self.send("POST", f"/api/{path}", login, json=body)

    def run(self, id="a-1", login="bot", **payload):
        body = {
            "operation": "notify",
            "target": "team-room",
            "payload": payload or {"text": "Hello"},
        }
        return self.post("requests", login, id=id, **body)


@contextmanager
def serving(engine, prefix=""):
    made = Starlette(routes=[Mount(prefix, app(engine))]) if prefix else app(engine)
    with served(made) as url, httpx.Client(trust_env=False, timeout=60, verify=False) as client:
        yield Api(engine, url + prefix, client)


def serve(world, rules="", adapter=None, prefix="", **options):
    engine = world.engine(f"{ANY_TARGET}\n{rules}\n{OPERATORS}", adapter, **options)
    return serving(engine, prefix)
