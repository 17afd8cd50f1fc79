"""A small shop's store and console, for the tests of the console's pages."""

from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.routing import Mount

from actlatch import Engine, NotSent, Policy, Refused, Request, console
from actlatch.console.server import Server, listen
from support import post

PREFIX = "/ops"
POLICY = """
mode = "live"
owner = "finance@example.com"
[operators]
ann = { may = ["approve", "resolve", "pause"] }
bo = { may = ["approve"] }
dee = { may = ["approve"] }
viv = { may = ["view"] }
[operations.refund]
targets = ["cus_*"]
show = ["amount"]
approval = { field = "amount", over = 200, approvers = ["ann", "bo", "dee"] }
limits = [{ sum = "amount", max = 5000, per = "1d" }, { count = 50, per = "1h", each = "target" }]
[operations.payout]
targets = ["*"]
approval = { approvers = ["ann", "bo", "dee"], count = 2 }
[operations.email]
targets = ["*"]
"""


class Destination:
    """Posts each id to the receiver. A payload's `fate` says how the call then goes wrong."""

    def __init__(self, url):
        self.url, self.verdict = url, NotSent()

    def submit(self, request, attempt):
        fate = request.payload.get("fate")
        if fate == "refused":
            raise Refused("card_closed")
        post(self.url, request.id)
        if fate == "unknown":
            attempt.mark("sent the request")
            raise ConnectionResetError

    def verify(self, _action):
        raise self.verdict


class Shop:
    def __init__(self, world):
        self.world, self.destination = world, Destination(world.receiver.url)
        adapters = dict.fromkeys(("refund", "payout", "email"), self.destination)
        self.engine = Engine(Policy.parse(POLICY), store=world.store(), adapters=adapters)
        world.engines.append(self.engine)
        self.visitor = "ann"
        app = console.app(self.engine, identify=lambda _request: self.visitor)
        self.app = Starlette(routes=[Mount(PREFIX, app)])

    def run(self, id, operation="refund", target="cus_1", **payload):
        return self.engine.run(Request(id, operation, target, payload), by="dee")

    def hold(self, id, **payload):
        assert self.run(id, **{"amount": 250, **payload}).state == "held"

    def doubt(self, id, target="kim@example.com"):
        assert self.run(id, "email", target, fate="unknown").state == "unknown"

    def state(self, id):
        return self.engine.show(id).state

    def fill(self):
        """A day's work, of every kind that the pages show."""
        self.world.clock.advance(-10 * 3600)
        for n in range(30):
            self.run(f"refund:A-{n}", target=f"cus_{n * 37}", amount=20 + 5 * n)
            self.run(f"receipt:{n // 2}", "email", "lee@example.com" if n % 7 else " ")
            self.world.clock.advance(300 * (n % 6))
        self.run("refund:A-90", amount=12, fate="refused")
        self.run("refund:A-91", target="nobody", amount=12)
        self.engine.pause("email", reason="The mail server is moving", by="ann")
        self.engine.resume(by="ann")
        order = {"number": "SO-20417", "items": ["Walnut desk", "Delivery"]}
        self.hold("refund:B-17", target="cus_8Kq2", amount=480, reason="Came damaged", order=order)
        self.world.clock.advance(2500)
        self.doubt("invoice:2291")
        self.engine.verify("invoice:2291")
        self.engine.add_evidence("invoice:2291", "bounce", "Mailbox full", by="bo")
        self.hold("payout:march", operation="payout", target="acct_supplier", amount=12400.5)
        self.engine.approve("payout:march", "Matches the invoice", by="bo")
        self.world.clock.offset = 0


@contextmanager
def served(app, port=0):
    """An app's URL on loopback, while the block lasts."""
    with listen("127.0.0.1", port) as listener, Server(app, listener, "", 60):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
