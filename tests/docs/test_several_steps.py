"""The job of docs/how-to/several-steps.md, killed in each step while it waits for the reply."""

import signal
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from actlatch.cli import main
from actlatch.testing import Reply
from support.recipes import block, run, started

pytestmark = pytest.mark.long

JOB = ("job.py", "A-17", "950")


class Shop:
    """Only charges and refunds drop a repeated key. `effects` has each one's path, key and body."""

    def __init__(self):
        self.effects, self.in_stock = [], True
        self.job = self.kill_at = self.acts_first = None

    def respond(self, request):
        url = urlsplit(request.path)
        if request.method == "GET":
            (wanted,) = parse_qs(url.query)["key"]
            found = [key for path, key, _ in self.effects if (path, key) == (url.path, wanted)]
            return Reply(json=[{"key": key} for key in found])
        if url.path != self.kill_at:
            return self.act(request)
        if self.acts_first:
            self.act(request)
        self.job.kill()
        return Reply.hang()

    def act(self, request):
        if request.path == "/parcels" and not self.in_stock:
            return Reply(422)
        effect = request.path, request.headers["idempotency-key"], request.json
        if effect not in self.effects or request.path not in ("/charges", "/refunds"):
            self.effects.append(effect)
        return Reply(json={"id": f"id-{self.effects.index(effect)}"})

    def kill_job_at(self, path, acts_first=True):
        self.kill_at, self.acts_first = path, acts_first
        with started(*JOB) as self.job:
            assert self.job.wait(120) == -signal.SIGKILL
        self.kill_at = None

    def done(self):
        return [(path, body) for path, _, body in self.effects]


@pytest.fixture
def shop(tmp_path, monkeypatch, actlatch_receiver):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_URL", actlatch_receiver.url)
    policy = block("several-steps.md", "toml")
    Path("actlatch.toml").write_text(policy.replace('"5s"', '"2s"').replace('"10m"', '"1ms"'))
    Path("job.py").write_text(block("several-steps.md", "python"))
    shop = Shop()
    actlatch_receiver.respond = shop.respond
    return shop


def posts(receiver):
    return Counter(request.path for request in receiver.requests if request.method == "POST")


def test_a_job_killed_in_every_step_ends_with_one_effect_for_each(shop, actlatch_receiver):
    for path in ("/charges", "/parcels", "/receipts"):
        shop.kill_job_at(path)
    assert run(*JOB, status=1) == ""
    assert main(["resolve", "receipt:A-17", "--as", "complete", "--note", "It arrived"]) == 0
    assert run(*JOB) == "shipped\n"
    assert shop.done() == [
        ("/charges", {"cents": 950}),
        ("/parcels", {"order": "A-17"}),
        ("/receipts", {"charge": "id-0"}),
    ]
    assert posts(actlatch_receiver) == {"/charges": 2, "/parcels": 1, "/receipts": 1}


def test_a_lost_parcel_is_not_undone_until_it_is_refused_and_a_killed_undo_refunds_once(
    shop, actlatch_receiver
):
    shop.kill_job_at("/parcels", acts_first=False)
    # Once the lease is over, a run asks too early for `absent_after`.
    policy = Path("actlatch.toml").read_text()
    Path("actlatch.toml").write_text(policy.replace('"1ms"', '"10m"'))
    assert run(*JOB, status=1) == ""
    assert posts(actlatch_receiver) == {"/charges": 1, "/parcels": 1}

    Path("actlatch.toml").write_text(policy)
    shop.in_stock = False
    shop.kill_job_at("/refunds")
    assert run(*JOB) == "refunded\n"
    assert shop.done() == [("/charges", {"cents": 950}), ("/refunds", {"charge": "id-0"})]
    assert posts(actlatch_receiver) == {"/charges": 1, "/parcels": 2, "/refunds": 2}
