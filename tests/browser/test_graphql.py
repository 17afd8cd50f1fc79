"""Rules that name a GraphQL operation, with what passes counted at the site."""

import json
import sys

import pytest

from actlatch import ActlatchError, PolicyError
from actlatch.browser import Guard, graphql
from browser.site import Site, send

JSON = {"Content-Type": "application/json"}
RULES = ["POST /graphql mutation Save", "POST /graphql query *"]
SAVE, SUBMIT = "mutation Save { save }", "mutation Submit { submit }"


def call(query=SAVE, **rest):
    return {"query": query, **rest}


def case(body, target="/graphql", **headers):
    text = body if isinstance(body, str | bytes) else json.dumps(body)
    return target, text, JSON | {k.replace("_", "-"): v for k, v in headers.items()}


PASSING = {
    "plain": case(call(operationName="Save", variables={"query": SUBMIT})),
    "no operationName": case(call(operationName=None)),
    "comments and fragments": case(
        call(f'# {SUBMIT}\nmutation Save {{ ...F }} fragment F on M {{ a(b: "{SUBMIT}") }}')
    ),
    "anonymous query": case(call("{ jobs }")),
    "batch under two rules": case([call(), call("query Jobs { jobs }")]),
    "Apollo's own extension": case(call(extensions={"clientLibrary": {"name": "apollo"}})),
    "name in the URL": case(call(), "/graphql?operationName=Save&lang=en"),
    "charset": case(call(), Content_Type="application/json; charset=UTF-8"),
}
HELD = {
    "another": case(call(SUBMIT)),
    "another case": case(call("mutation save { submit }")),
    "longer name": case(call("mutation SaveAndSubmit { submit }")),
    "anonymous mutation": case(call("mutation { submit }")),
    "subscription": case(call("subscription Save { a }")),
    "lying name": case(call(SUBMIT, operationName="Save")),
    "name of no operation": case(call(operationName="Submit")),
    "name that is a list": case(call(operationName=["Save"])),
    "two operations": case(call(f"{SAVE} {SUBMIT}", operationName="Save")),
    "after a comment that CR ends": case(call(f"{SAVE} #\r{SUBMIT}")),
    "batch": case([call(), call(SUBMIT)]),
    "batch with a persisted one": case([call(), {"id": "1"}]),
    "empty batch": case([]),
    "key twice": case(f'{{"query": "{SUBMIT}", "qu\\u0065ry": "{SAVE}"}}'),
    "key in another case": case(call(Query=SUBMIT)),
    "persisted": case({"operationName": "Save", "extensions": {"persistedQuery": {}}}),
    "persisted beside a document": case(call(extensions={"persistedQuery": {"sha256Hash": "a"}})),
    "document id": case(call(documentId="a")),
    "document in the URL": case(call(), "/graphql?%71uery=mutation{submit}"),
    "other name in the URL": case(call(), "/graphql?operationName=Submit"),
    "sent as a form": case(call(), Content_Type="application/x-www-form-urlencoded"),
    "other charset": case(call(), Content_Type="application/json; charset=utf-7"),
    "UTF-16": case(json.dumps(call()).encode("utf-16")),
    "compressed": case(call(), Content_Encoding="gzip"),
    "malformed": case(call("mutation Save {")),
    "only a fragment": case(call("fragment F on M { a }")),
    "a schema": case(call(f"{SAVE} type A {{ a: Int }}")),
    "too deep": case(call("{a" * 2000 + "}" * 2000)),
    "too long": case(call("{" + "a " * 6000 + "}")),
    "other path": case(call(), "/other"),
}


@pytest.fixture(scope="module")
def guarded():
    with Site() as site, site.guard(allow=RULES) as guard:
        yield site, guard


@pytest.mark.parametrize("name", [*PASSING, *HELD])
def test_only_a_request_that_can_run_nothing_but_allowed_operations_arrives(
    guarded, monkeypatch, name
):
    monkeypatch.setattr(graphql, "MAX_TOKENS", 5000)
    site, guard = guarded
    arrived, held = len(site.requests), len(guard.held)
    status = send(guard, site, "POST", *(PASSING | HELD)[name])
    seen = status, len(site.requests) - arrived, len(guard.held) - held
    assert seen == ((200, 1, 0) if name in PASSING else (403, 0, 1))


def test_a_query_rule_without_a_space_still_looks_only_at_the_url():
    with Site() as site, site.guard(allow=["POST /graphql?operationName=Save"]) as guard:
        assert send(guard, site, "POST", *case(call(operationName="Save"))) == 403
        assert send(guard, site, "POST", *case(call(), "/graphql?operationName=Save")) == 200


@pytest.mark.parametrize("rule", ["POST /graphql Save", "/graphql mutation", "mutation Save"])
def test_half_an_operation_is_refused(rule):
    with pytest.raises(PolicyError, match="mutation SaveDraft"):
        Guard(allow=[rule])


def test_a_final_rule_cannot_name_an_operation():
    with pytest.raises(PolicyError, match="operationName=Submit"):
        Guard(final=["POST /graphql mutation Submit"])


def test_a_missing_parser_is_named_before_any_request(monkeypatch):
    monkeypatch.setitem(sys.modules, "graphql", None)
    Guard(allow=["POST /graphql"])
    with pytest.raises(ActlatchError, match="graphql-core"):
        Guard(allow=RULES)
