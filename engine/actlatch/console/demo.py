"""The throwaway shop of `serve --demo`. Its adapter opens no connection."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from actlatch.engine import Engine
from actlatch.model.adapter import Attempt
from actlatch.model.errors import InDoubt, Refused
from actlatch.model.request import Request
from actlatch.policy.policy import Policy

_POLICY = """
mode = "live"
owner = "payments@example.com"

[operations.refund]
targets = ["cus_*"]
approval = { field = "amount", over = 200 }
limits = [{ sum = "amount", max = 5000, per = "1d" }]
show = ["amount", "currency"]

[operations.email]
targets = ["*@example.com"]
limits = [{ count = 50, per = "1h" }]
show = ["subject"]
"""

_SILENT, _CLOSED = "cus_3307", "cus_9120"
_REFUNDS = (
    ("A-1038", "cus_5521", 24.9, "Wrong size"),
    ("A-1039", "cus_7018", 310, "Sofa leg cracked in transit"),
    ("A-1040", _CLOSED, 59, "Cancelled before dispatch"),
    ("A-1041", "cus_2264", 1800, "Says the parcel never came"),
    ("A-1042", "cus_8843", 480, "Espresso machine leaks; returned on Monday"),
    ("A-1043", _SILENT, 129.5, "Charged twice"),
    ("A-1044", "cus_4190", 1250, "Order of ten chairs cancelled"),
    ("A-1045", "cus_6675", 215.75, "Late delivery, as agreed by phone"),
)


class _Pretend:
    def __init__(self) -> None:
        self._tried: set[str] = set()

    def submit(self, request: Request, attempt: Attempt) -> dict[str, str]:
        if request.target == _CLOSED:
            raise Refused("the card's account is closed")
        if request.target == _SILENT and request.id not in self._tried:
            self._tried.add(request.id)
            attempt.mark("sent the refund to the bank")
            raise InDoubt("the bank did not answer")
        return {"reference": f"demo-{attempt.key[:8]}"}


@contextmanager
def demo_engine() -> Iterator[Engine]:
    """An engine with three held refunds, an unknown and some history. Its store goes at the end."""
    adapters = dict.fromkeys(("refund", "email"), _Pretend())
    with (
        tempfile.TemporaryDirectory(prefix="actlatch-demo-") as folder,
        Engine(Policy.parse(_POLICY), store=Path(folder, "demo.db"), adapters=adapters) as engine,
    ):
        _fill(engine)
        yield engine


def _fill(engine: Engine) -> None:
    for number in range(1026, 1038):
        payload = {"subject": f"Order A-{number} is on its way"}
        email = Request(f"shipped:A-{number}", "email", f"buyer{number}@example.com", payload)
        engine.run(email, by="warehouse")
    engine.run(email, by="warehouse")
    engine.run(Request("shipped:A-0000", "email", "all@example.org", payload), by="support-agent")
    for order, customer, amount, reason in _REFUNDS:
        fields = {"order": order, "amount": amount, "currency": "EUR", "reason": reason}
        engine.run(Request(f"refund:{order}", "refund", customer, fields), by="support-agent")
    engine.approve("refund:A-1039", "The photos show the damage.", by="ann")
    engine.reject("refund:A-1041", "The courier has a signature.", by="bo")
    engine.run_approved()
