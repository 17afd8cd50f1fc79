import json
import sys

import pytest
from markdown_it import MarkdownIt

from actlatch import Policy, Request
from actlatch.explore.dead_rules import dead_rules
from actlatch.explore.exploration import explore
from actlatch.explore.sandbox import run_scenario
from actlatch.explore.scenario import Reply as Replies
from actlatch.explore.scenario import Send
from actlatch.explore.table import markdown
from actlatch.explore.worst_case import Most, worst_case
from actlatch.lifecycle.table import EDGES
from actlatch.testing import Receiver
from support.cli import invoke, spawn, write_policy, write_rows
from support.policies import EVERY_KEY, published

REFUNDS = """mode = "live"
[operations.refund]
targets = ["cus_*"]
approval = { field = "amount", over = 200 }
limits = [{ count = 3, per = "1d" }]
"""
READ = '[operations.look]\nkind = "read"\ntargets = ["a*"]\nmax_text = 9\n'


def one(keys, more=""):
    targets = "" if keys.startswith("targets") else 'targets = ["t*"]\n'
    return Policy.parse(f"{more}[operations.op]\n{targets}{keys}")


def rows(explored):
    return {row.case.replace("`", ""): row.words for row in explored.decisions}


@pytest.fixture
def run(tmp_path):
    def run(policy, *arguments):
        (tmp_path / "actlatch.toml").write_text(policy)
        return invoke(tmp_path, "explore", *arguments)

    return run


def test_each_boundary_of_a_policy_with_every_key_has_both_its_sides():
    exploration = explore(Policy.parse(EVERY_KEY), ["refund"])
    (refund,) = exploration.operations
    assert exploration.passed
    assert {edge.trigger for edge in refund.edges if not edge.reached} == {"abandon"}
    expected = {
        "to cus_sample": "sent",
        "to xcus_sample": "denied (target_not_allowed)",
        "to cus_sample_vip": "denied (target_not_allowed)",
        "to cus_sample_vipx": "sent",
        "text of 40 characters": "sent",
        "text of 41 characters": "denied (text_too_long)",
        "amount of 0.99": "denied (invalid_input)",
        "amount of 200.00": "sent",
        "amount of 200.01": "held",
        "amount of 1,000.01": "denied (limit_reached)",
        "amount of 1, after 999 within 12h": "sent",
        "amount of 1, after 1,000 within 12h": "denied (limit_reached)",
        "request 3 to one target within 1d": "sent",
        "request 4 to one target within 1d": "denied (limit_reached)",
        "the same, 23h 59m 59s after the first": "denied (limit_reached)",
        "the same, 1d after the first": "sent",
        "held, with 1 approval, each given twice": "held",
        "then approved by ben": "sent",
        "approved 23h 59m 59s after the hold": "sent",
        "approved 1d after the hold": "held",
        "on Monday at 08:59:59": "denied (outside_hours)",
        "on Monday at 09:00:00, half a year later": "sent",
        "on Monday at 17:00:00": "denied (outside_hours)",
        "on Saturday at 09:00:00": "denied (outside_hours)",
        "with that step unknown": "denied (requirement_unmet)",
        "with that step confirmed": "sent",
        "the destination cannot be reached": "not sent (not_sent), after 3 tries",
        "an unknown is run again after 22h 59m 39s": "sent",
        "an unknown is run again after 22h 59m 41s": "still unknown, and not sent again",
        "verify finds nothing after 10m": "not sent (verified_absent)",
    }
    assert {case: rows(refund).get(case) for case in expected} == expected


def test_json_has_each_edge_once_with_an_example_or_the_reason_why_not(run):
    result = run(REFUNDS, "--json")
    found = {(row["source"], row["trigger"], row["state"]): row for row in result.rows}
    assert (result.code, len(result.rows), found.keys()) == (0, len(EDGES), EDGES)
    assert all(
        row["reached"] == bool(row["example"]) != bool(row["why_not"]) for row in result.rows
    )
    assert found["requested", "hold", "held"]["example"]["payload"]["amount"] == 200.01
    assert "idempotent_for" in found["unknown", "resend", "submitted"]["why_not"]


def test_check_passes_on_the_committed_table_and_fails_with_the_difference(run, tmp_path):
    assert run(READ, "-o", "table.md").code == 0
    table = tmp_path / "table.md"
    # As an editor on Windows might save it.
    table.write_bytes(
        b"\xef\xbb\xbf" + table.read_bytes().replace(b"\n", b"\r\n").replace(b" |", b"  |")
    )
    assert run(READ, "--check", "table.md")[:2] == (0, "")
    changed = run(READ.replace("9", "10"), "--check", "table.md")
    assert changed.code == 1
    assert "@@ ## `look`" in changed.out
    assert "-| max_text 9 | `text` of 9 characters | read |" in changed.out
    assert "+| max_text 10 | `text` of 10 characters | read |" in changed.out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--check", "none.md"], "There is no table at none.md"),
        (["--operation", "lok"], "Did you mean look?"),
        (["-o", "actlatch.toml"], "-o names the policy"),
        (["-o", "a.md", "--check", "a.md"], "Give one of them"),
    ],
)
def test_a_bad_call_exits_2_and_names_the_cause(run, arguments, complaint):
    result = run(READ, *arguments)
    assert (result.code, result.out) == (2, "")
    assert complaint in result.err


def test_nothing_reaches_the_destination_or_the_store(tmp_path):
    with Receiver() as receiver:
        write_policy(tmp_path, receiver.url)
        assert invoke(tmp_path, "explore").code == 0
        assert (receiver.requests, [f.name for f in tmp_path.iterdir()]) == ([], ["actlatch.toml"])
        write_rows(tmp_path, 1)
        assert invoke(tmp_path, "run", "rows.csv").code == 0
        assert len(receiver.requests) == 1


def test_an_operation_that_is_wide_open_stands_out(run):
    result = run('mode = "live"\n[operations.post]\ntargets = ["*"]')
    assert "`post` **WIDE OPEN** | **anyone**" in result.out
    assert "post can send to anyone, with no limit and no approval" in result.err


@pytest.mark.parametrize(
    ("keys", "requests", "amount"),
    [
        ("", Most(None), None),
        ("approval = true", Most(0), None),
        ('limits = [{ count = 10, per = "1h" }]', Most(240), None),
        ('limits = [{ count = 10, per = "7h" }]', Most(40), None),
        ('limits = [{ count = 10, per = "7d" }]', Most(10), None),
        ('limits = [{ count = 2, per = "1d", each = "target" }]', Most(None, 2), None),
        (
            'targets = ["a", "b", "c"]\ndeny_targets = ["c"]\n'
            'limits = [{ count = 2, per = "1d", each = "target" }]',
            Most(4, 2),
            None,
        ),
        ('approval = { field = "n", over = 5 }', Most(None), Most(None, None, 5)),
        ('limits = [{ sum = "n", max = 50, per = "12h" }]', Most(None), Most(100, None, 50)),
        (
            'approval = { field = "n", over = 5 }\nlimits = [{ count = 3, per = "1d" }]',
            Most(3),
            Most(15, None, 5),
        ),
    ],
)
def test_the_worst_case_counts_each_window_that_fits_into_a_day(keys, requests, amount):
    worst = worst_case(one(keys).operations["op"])
    assert (worst.requests, worst.amounts.get("n")) == (requests, amount)


def needs(name):
    return f'requires = [{{ operation = "{name}", id = "{name}:{{target}}" }}]\n'


@pytest.mark.parametrize("lacks", [None, 0, 1, 2])
def test_a_schema_bounds_a_nested_amount_only_if_no_payload_gets_past_it(actlatch_engine, lacks):
    rules = ['required = ["a"]', 'properties.a.type = "object"', 'properties.a.required = ["n"]']
    rules = [rule for index, rule in enumerate(rules) if index != lacks]
    rules.append('properties.a.properties.n = { type = "number", maximum = 10 }')
    policy = one('approval = { field = "a.n", over = 50 }\nschema.' + "\nschema.".join(rules))
    engine, operation = actlatch_engine(policy), policy.operations["op"]
    payloads = [{"a.n": 50} | more for more in ({}, {"a": 1}, {"a": {}}, {"a": {"n": 1}})]
    states = [engine.run(Request(str(n), "op", "t", p)).state for n, p in enumerate(payloads)]
    assert ("confirmed" in states) == (lacks is not None)
    assert worst_case(operation).amounts["a.n"].at_once == (10 if lacks is None else 50)
    assert bool(dead_rules(operation, policy.operations)) == (lacks is None)


def test_the_worst_case_allows_for_a_step_that_an_earlier_policy_sent(actlatch_engine):
    keys = needs("b") + 'limits = [{ count = 3, per = "1d" }]'
    actlatch_engine(one(keys, '[operations.b]\ntargets = ["t"]\n')).run(Request("b:t", "b", "t"))
    policy = one(keys, "[operations.b]\n")
    assert actlatch_engine(policy).run(Request("1", "op", "t")).state == "confirmed"
    (explored,) = explore(policy, ["op"]).operations
    assert explored.worst_case.requests == Most(3)
    (claim,) = (edge for edge in explored.edges if edge.trigger == "claim")
    assert "a step that another policy sent could let a request through" in claim.why_not


def test_a_tests_moved_clock_does_not_reach_the_virtual_one(actlatch_clock):
    policy = one('hours = { to = "01:00", zone = "UTC" }')
    actlatch_clock.advance("5h")
    assert run_scenario(policy, [Send(Request("1", "op", "t"))])[0].state == "confirmed"


@pytest.mark.parametrize(
    ("keys", "more", "clause", "sends"),
    [
        ('targets = ["a", "b-?"]\ndeny_targets = ["b*"]', "", "b-? is always denied", True),
        ('targets = ["b-*"]\ndeny_targets = ["b*"]', "", "no target is allowed", False),
        (
            'approval = { field = "n", over = 50 }\nlimits = [{ sum = "n", max = 50, per = "1d" }]',
            "",
            "nothing is held when n is over 50",
            True,
        ),
        ('schema = { required = ["a"], additionalProperties = false }', "", "nothing fits", False),
        (
            'schema = { required = ["a"], properties.a = '
            '{ type = "integer", minimum = 2, maximum = 1 } }',
            "",
            "nothing fits",
            False,
        ),
        (
            needs("b"),
            f'[operations.b]\ntargets = ["t"]\n{needs("op")}',
            "op requires b, which requires op",
            False,
        ),
        (needs("b"), "[operations.b]\n", "it requires b, which this policy never sends", False),
        (
            'limits = [{ count = 2, per = "1d" }, { count = 9, per = "1h" }]',
            "",
            "9 per 1h is never reached",
            True,
        ),
    ],
)
def test_a_dead_rule_is_named_and_what_it_bars_is_called_impossible(keys, more, clause, sends):
    exploration = explore(one(keys, more), ["op"])
    (explored,) = exploration.operations
    assert exploration.passed
    assert any(clause in found for found in explored.dead_rules)
    assert any(edge.reached for edge in explored.edges if edge.trigger == "submit") == sends


def test_a_failed_guess_is_not_called_impossible_and_a_sample_fills_the_gap(run, tmp_path):
    policy = """[operations.op]
        targets = ["t"]
        schema = { required = ["a"], properties.a.pattern = '^(?=.*7)(?=.*Q).{2}$' }"""
    result = run(policy, "--json")
    (submit,) = (row for row in result.rows if row["trigger"] == "submit")
    assert (result.code, submit["reached"], submit["allowed"]) == (1, False, True)
    assert submit["why_not"].startswith("Could not make an example")
    assert "--sample" in submit["why_not"]
    assert "Dead rule" not in run(policy).out
    for text, code in (("Q7", 0), ("no", 2)):
        row = {"id": "r", "operation": "op", "target": "t", "payload": {"a": text}}
        (tmp_path / "rows.jsonl").write_text(json.dumps(row))
        assert run(policy, "--sample", "rows.jsonl").code == code


def test_a_limit_of_thousands_is_filled():
    limits = 'limits = [{ count = 5000, per = "1h" }]'
    found = rows(explore(one(limits)).operations[0])
    assert found["request 5,000 within 1h"] == "sent"
    assert found["request 5,001 within 1h"] == "denied (limit_reached)"


def test_a_mail_merge_needs_no_attachment_and_no_variable(tmp_path):
    (tmp_path / "body.txt").write_text('{{ name }} owes {{ payload["Due Sum"] | float }}.')
    (tmp_path / "actlatch.toml").write_text("""[operations.mail]
        adapter = "smtp"
        targets = ["*@example.com"]
        [operations.mail.options]
        host = "${MAIL_HOST}"
        sender = "${MAIL_FROM}"
        subject = "Invoice {{ number }}"
        text_file = "body.txt"
        attachments_dir = "invoices"
        attachments = ["{{ number }}.pdf"]""")
    exploration = explore(Policy.load(tmp_path / "actlatch.toml"))
    found = rows(exploration.operations[0])
    assert exploration.passed
    assert found["without Due Sum"] == "denied (invalid_input)"
    assert found["with a copy to sample@example.comx"] == "denied (target_not_allowed)"


def test_users_text_stays_inside_its_cell():
    policy = Policy.parse('[operations."a|b`<i>"]\nkind = "read"\ntargets = ["x|`y`<b>\\u001b*"]')
    text = markdown(explore(policy))
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert "<code>x|`y`&lt;b&gt;\\x1b*</code>" in html
    assert not any(raw in html for raw in ("<i>", "<b>", "\x1b"))


PROGRAM = """
from pathlib import Path
from actlatch import Engine, Policy

def touch(*_):
    Path("touched").touch()

def not_over_100(request):
    return float(request.payload["amount"]) <= 100

engine = Engine(Policy.load(), guards=[not_over_100], listeners=[touch])

@engine.action("refund", id="r:{to}", target="{to}")
def refund(to, amount):
    touch()
"""


@pytest.mark.long
def test_engine_brings_the_programs_guards_and_nothing_else_of_it(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "explored_shop", raising=False)
    (tmp_path / "explored_shop.py").write_text(PROGRAM)
    policy = REFUNDS.replace("200", "50").replace("count = 3", 'sum = "amount", max = 150')
    result = run(policy, "--engine", "explored_shop:engine")
    assert result.code == 0
    assert "`amount` of 150.00 | denied by the guard `not_over_100`" in " ".join(result.out.split())
    assert not (tmp_path / "touched").exists()
    assert invoke(tmp_path, "ledger", "--json").rows == []


def test_a_scenario_runs_under_a_policy_as_if_it_were_live():
    request = Request("a", "op", "t1")
    steps = [Send(request, Replies.UNREACHABLE), Send(request), Send(request)]
    results = run_scenario(one(""), steps)
    assert [(r.state, r.calls) for r in results] == [
        ("released", 1),
        ("confirmed", 1),
        ("confirmed", 0),
    ]


@pytest.mark.long
def test_from_pytest_each_path_is_a_test_with_a_readable_id(pytester):
    pytester.makefile(".toml", actlatch=REFUNDS)
    pytester.makepyfile("""
        import pytest
        from actlatch.lifecycle import guards
        from actlatch.testing import policy_paths

        PATHS = policy_paths()

        @pytest.mark.parametrize("path", PATHS)
        def test_policy(path):
            path()

        @pytest.mark.parametrize("path", [p for p in PATHS if "request 4" in p.__name__])
        def test_broken(path, monkeypatch):
            monkeypatch.setattr(guards, "within_limit", lambda *_: None)
            path()
    """)
    result = pytester.runpytest_subprocess("-v", "-k", "broken or refused or approve")
    assert result.parseoutcomes()["failed"] == 1
    lines = result.stdout.str()
    assert "test_policy[refund: send (refused)] PASSED" in lines
    assert "test_policy[refund: over the threshold, send, approve, send] PASSED" in lines
    assert "it must be denied as limit_reached" in lines


@pytest.mark.long
def test_the_table_is_the_same_in_another_folder_zone_and_process(tmp_path):
    tables = []
    for name, zone in (("a", "Asia/Tokyo"), ("b", "America/Lima")):
        (folder := tmp_path / name).mkdir()
        (folder / "actlatch.toml").write_text(EVERY_KEY)
        env = {"TZ": zone, "PYTHONHASHSEED": str(ord(name)), "SHOP_HOST": name}
        tables.append(spawn(folder, "explore", env=env))
    assert tables[0] == tables[1]
    assert tables[0].code == 0


@pytest.mark.long
def test_every_published_policy_reaches_every_allowed_edge(tmp_path):
    faults, names = {}, []
    for name, file in published(tmp_path):
        names.append(name)
        for each in explore(Policy.load(file)).operations:
            if found := [*each.gaps, *each.broken, *each.dead_rules]:
                faults[name, each.name] = found
    assert faults == {}
    assert {"init --service stripe", "the example reply_bot"} <= set(names)
    assert any(name.startswith("tutorial.md") for name in names)


def test_a_limit_that_is_too_large_to_fill_says_that_it_was_not_tried():
    found = rows(explore(one('limits = [{ count = 9000000, per = "1d" }]')).operations[0])
    assert found["with the limit used up"] == "not tried: it takes too many requests"
