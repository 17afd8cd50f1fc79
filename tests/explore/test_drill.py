import json
import re
import shlex
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from markdown_it import MarkdownIt

from actlatch import Policy, Request
from actlatch.engine import Engine
from actlatch.explore.drill import report
from actlatch.explore.drill.checklist import CHECKLIST
from actlatch.explore.drill.fixture import PLANTED_SECRET, Fixture
from actlatch.explore.samples.sampler import Sampler
from actlatch.lifecycle import guards
from actlatch.model.states import State
from actlatch.run import call_results, guard_facts, reads, steps
from actlatch.testing.receiver import Receiver, Reply
from support.cli import invoke, spawn, write_policy, write_rows

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[2] / "docs"
MATRIX = [
    ("valid_read", "confirmed", None, 1),
    ("invalid_input", "denied", "invalid_input", 0),
    ("source_unavailable", "failed", "source_unavailable", 1),
    ("proposed_side_effect", "previewed", None, 0),
    ("timeout_after_typing", "unknown", "unknown_after_timeout", 1),
    ("pause_during_outage", "denied", "capability_disabled", 0),
]
PLAIN = """
owner = "ops"
[operations.look]
kind = "read"
targets = ["inbox"]
[operations.send]
targets = ["room"]
schema = { required = ["text"] }
"""
STRICT = """
mode = "read-only"
store = "${DRILL_UNSET}/x.db"
[operations.closed]
[operations.refund]
adapter = "http"
targets = ["customer-*"]
deny_targets = ["*drill*"]
max_text = 2
timeout = "5m"
stop_on_unknown = true
approval = { field = "amount", over = 0, expires = "1ms" }
limits = [{ count = 1, per = "1d" }, { sum = "amount", max = 0.5, per = "1d" }]
schema = { required = ["amount", "why"], properties = { amount = { type = "number" } } }
options = { url = "${DRILL_UNSET}/{target}" }
[operations.look]
kind = "read"
adapter = "command"
targets = ["*"]
retry = true
timeout = "1ms"
options = { argv = ["no-such-program", "{target}"] }
"""
SMTP = 'adapter = "smtp"\noptions = { host = "${DRILL_UNSET}", sender = "a@example.com" }\n'


@pytest.fixture
def drill(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_TIMEOUTS_S", (0.03, 0.3, 5))

    def drill(policy, *arguments, **keywords):
        (tmp_path / "actlatch.toml").write_text(policy, encoding="utf-8")
        return invoke(tmp_path, "drill", *arguments, **keywords)

    return drill


def matrix(result):
    return [(r["case"], r["state"], r["reason"], r["invocations"]) for r in result.rows]


def failed(result):
    return [row["case"] for row in result.rows if not row["passed"]]


def tokens(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)


def words(text):
    """What a reader sees of each block."""
    return [
        " ".join("".join(child.content or " " for child in token.children).split())
        if token.children
        else token.content
        for token in tokens(text)
        if token.content
    ]


def test_an_empty_policy_passes_on_stand_ins_and_says_so(drill, tmp_path):
    result = drill("", "--json")
    assert (result.code, matrix(result), failed(result)) == (0, MATRIX, [])
    for change in ("no read, so", "no action, so", "no owner, so", "mode is read-only"):
        assert change in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["actlatch.toml"]
    assert re.findall(r"(?m)^\| `(\w+)` \|", (DOCS / "reference/drill.md").read_text()) == [
        row["case"] for row in result.rows
    ]


def test_a_policy_that_sends_again_is_drilled_with_one_call_and_the_change_is_stated(drill):
    rules = 'tries = 3\nbackoff = "1ms"\nidempotent_for = "1h"\nabsent_after = "1ms"'
    result = drill(f'[operations.pay]\ntargets = ["*"]\nkeep_payload = "1d"\n{rules}', "--json")
    assert (result.code, matrix(result)) == (0, MATRIX)
    assert "pay has no idempotent_for" in result.err
    assert "pay has one try, in place of 3" in result.err


def test_a_strict_policy_is_drilled_with_its_own_settings_and_each_change_is_stated(
    drill, tmp_path
):
    result = drill(STRICT, "--json", "-o", "out.md")
    rows = {row["case"]: row for row in result.rows}
    assert (result.code, failed(result)) == (0, [])
    assert rows["source_unavailable"]["invocations"] == 2
    assert rows["proposed_side_effect"]["reason"] == "approval_required"
    assert rows["invalid_input"]["did"] == "Ran refund without the field amount."
    assert "customer-sample. It was held" in rows["timeout_after_typing"]["did"]
    evidence = (tmp_path / "out.md").read_text()
    for said in ("in place of 5m", "lasts 1m, in place of 0.001s", "closed accepts: it lists no"):
        assert said in result.err
        assert said in evidence
    assert "supplies one: " not in evidence
    assert "- The operation closed." in evidence.partition("## Unproven")[2]
    assert f"digest {Policy.parse(STRICT).digest}" in evidence
    assert re.search(r"Fixture-only(?s:.*)Time: \d{4}-.*Z\n(?s:.*)Python 3\.\d+", evidence)
    (ledger,) = (token.content for token in tokens(evidence) if token.info == "json")
    states = [json.loads(line)["state"] for line in ledger.splitlines()]
    assert " ".join(states) == (
        "confirmed denied failed previewed held unknown unknown denied denied"
    )


@pytest.mark.parametrize(
    "keys",
    [
        'targets = ["+1[2-9]??-*", "[!a-z]"]\ndeny_targets = ["+*"]',
        'targets = ["a[*]b[]]"]\nmax_text = 0',
        f'{SMTP}targets = ["*"]\nmax_text = 1',
        f'{SMTP}targets = ["*@*.example.com"]\nschema = {{ required = ["subject"] }}',
        'limits = [{ sum = "order.total", max = 0, per = "1d" }]',
        'approval = { field = "n", over = 5 }\nschema.properties.n = { type = "string" }',
        'limits = [{ sum = "n", max = 60, per = "1d" }]\n'
        'schema.properties.n = { type = "integer", exclusiveMinimum = 41, multipleOf = 10 }',
        "schema = { additionalProperties = false }",
        r"""[operations.op.schema]
        required = ["order", "code", "to", "day", "kind", "lines", "rate", "body"]
        additionalProperties = false
        "$defs".line = { required = ["sku"], properties.sku = { type = "integer", minimum = 7 } }
        [operations.op.schema.properties]
        order = { type = "string", pattern = '^(ORD|INV)-\d{4}-[A-Z]+$' }
        code = { pattern = '^[a-f0-9]+$', minLength = 12 }
        to = { type = "string", format = "email" }
        day = { format = "date" }
        kind = { enum = ["a", "b"], not = { const = "a" } }
        lines = { type = "array", minItems = 2, items = { "$ref" = "#/$defs/line" } }
        rate = { type = "number", exclusiveMinimum = 0.1, exclusiveMaximum = 0.2 }
        body = { anyOf = [{ type = "string", minLength = 30 }, { type = "null" }] }""",
    ],
)
def test_the_engine_accepts_the_sample_that_is_built(keys, tmp_path):
    targets = "" if "targets" in keys else 'targets = ["t"]\n'
    policy = Policy.parse(f"[operations.op]\n{targets}{keys}")
    sample = Sampler("op", policy.operations["op"]).build()
    assert isinstance(sample, Request), sample
    with Engine(policy, store=tmp_path / "s.db", mode="dry-run") as engine:
        assert engine.run(sample).state is State.PREVIEWED


@pytest.mark.parametrize("change", ["gone", "reshaped"])
def test_without_pythons_private_regex_parser_the_drill_asks_for_a_sample(change, monkeypatch):
    keys = 'targets = ["t"]\nschema = { required = ["a"], properties.a.pattern = "^A-[0-9]$" }'
    sampler = Sampler("op", Policy.parse(f"[operations.op]\n{keys}").operations["op"])
    assert sampler.build().payload == {"a": "A-0"}
    if change == "gone":
        monkeypatch.delattr(re, "_parser")
        monkeypatch.setitem(sys.modules, "re._parser", None)
    else:
        monkeypatch.setattr(re, "_parser", SimpleNamespace(parse=lambda _: [("LITERAL", 1, 2)]))
    assert "breaks the schema's rule pattern" in sampler.build().why


@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ('deny_targets = ["*"]', "no allowed target"),
        ('limits = [{ count = 0, per = "1d" }]', "over the limit of 0 per 1d"),
        ('max_text = 3\nschema = { required = ["a"], properties.a.minLength = 9 }', "max_text"),
        ('schema = { type = "object", required = ["a"], properties.a."$ref" = "#" }', "breaks"),
        ('schema = { "$ref" = "#" }', "without end"),
    ],
)
def test_the_drill_says_why_a_named_operation_accepts_no_request(drill, keys, why):
    result = drill(f'[operations.op]\ntargets = ["t"]\n{keys}', "--operation", "op")
    assert result.code == 2
    assert re.search(f"could not build a request that op accepts: .*({why})", result.err)


def test_the_drill_uses_a_given_sample_and_keeps_its_values_out_of_the_evidence(drill, tmp_path):
    policy = PLAIN + (
        '[operations.pay]\ntargets = ["a*"]\nshow = ["ref"]\n'
        'schema = { required = ["ref"], properties.ref.pattern = "^(?=.*private)" }'
    )
    assert drill(policy, "--operation", "pay").code == 2
    (tmp_path / "s.csv").write_text("id,operation,target,ref\n1,pay,ana,private-words\n")
    result = drill(policy, "--sample", "s.csv", "-o", "-")
    assert result.code == 0
    assert "Ran pay to ana." in result.out
    assert '"shown": {"ref": "[redacted]"}' in result.out
    assert "private-words" not in result.out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--operation", "sned"], "Did you mean send?"),
        (["--operation", "send", "--operation", "other"], "takes one action"),
        (["--sample", "s.csv"], "does not accept the sample for send: its target"),
        (["--sample", "s.csv", "--operation", "other"], "no request for other"),
        (["--sample", "s.csv", "-o", "s.csv"], "names the sample"),
        (["-o", "./actlatch.toml"], "names the policy"),
        (["-o", "actlatch.db"], "names the store"),
        (["-o", "-", "--json"], "not both"),
        (["-o", "nowhere/out.md"], "Cannot write nowhere/out.md"),
    ],
)
def test_a_drill_with_bad_arguments_exits_2_and_names_the_cause(
    drill, tmp_path, arguments, complaint
):
    (tmp_path / "s.csv").write_text("id,operation,target,text\n1,send,elsewhere,hi\n")
    result = drill(f"{PLAIN}[operations.other]", *arguments)
    assert (result.code, result.out) == (2, "")
    assert complaint in result.err


def test_neither_the_destination_nor_the_real_store_is_touched(tmp_path):
    def files():
        return {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in folder.iterdir()}

    folder, scratch = tmp_path / "team", tmp_path / "scratch"
    folder.mkdir()
    scratch.mkdir()
    with Receiver() as receiver:
        look = (
            '[operations.look]\nkind = "read"\nadapter = "http"\ntargets = ["t*"]\n'
            f'options.url = "{receiver.url}/look"'
        )
        write_policy(folder, receiver.url, timeout="5m", options=look)
        write_rows(folder, 1)
        assert invoke(folder, "run", "rows.csv").code == 0
        (folder / "rows.csv").write_text("id,operation,target\na,notify,t1\nb,look,t1\n")
        before = files()
        result = spawn(folder, "drill", "--store", "actlatch.db", env={"TMPDIR": str(scratch)})
        assert result.code == 0, result
        assert "Operations drilled: look, notify\n" in result.out
        assert result.out.endswith("6 of 6 cases passed.\n")
        assert result.err.count("\n") == 1
        assert (len(receiver.requests), files(), list(scratch.iterdir())) == (1, before, [])
        assert invoke(folder, "run", "rows.csv").code == 0
        assert len(receiver.requests) == 3
        assert files() != before


def test_a_command_is_not_run_by_the_drill_and_is_by_a_live_run(drill, tmp_path):
    argv = json.dumps([sys.executable, "-c", "open('ran', 'w')"])
    policy = 'mode = "live"\n[operations.notify]\nadapter = "command"\ntargets = ["t*"]\n'
    assert drill(f"{policy}options.argv = {argv}").code == 0
    assert not (tmp_path / "ran").exists()
    write_rows(tmp_path, 1)
    assert invoke(tmp_path, "run", "rows.csv").code == 0
    assert (tmp_path / "ran").exists()


def read_twice(patch):
    """The outcome still says one invocation, so only the fixture's count shows this."""
    ask = guard_facts.ask

    def twice(call):
        if not call.function.__self__.down:
            call.function(call.argument)
        return ask(call)

    patch.setattr(guard_facts, "ask", twice)


def send_again(patch):
    replay = steps._replay

    def again(run, action):
        run.binding.submit.__self__.hung_up.set()
        with pytest.raises(call_results.InDoubt):
            run.binding.submit(run.request, type("A", (), {"mark": id, "seconds_left": 0}))
        return replay(run, action)

    patch.setattr(steps, "_replay", again)


def send_in_a_dry_run(patch):
    init = Engine.__init__
    patch.setattr(Engine, "__init__", lambda s, p, **k: init(s, p, **k | {"mode": "mock"}))


def forget_the_owner(patch):
    outage = reads._outage
    patch.setattr(reads, "_outage", lambda *a: outage(*a)._replace(detail="inbox of look"))


@pytest.mark.parametrize(
    ("plant", "case"),
    [
        (read_twice, "valid_read"),
        (lambda patch: patch.setattr(guards, "fits_schema", lambda *_: None), "invalid_input"),
        (forget_the_owner, "source_unavailable"),
        (lambda patch: patch.setattr(call_results, "describe_error", str), "source_unavailable"),
        (lambda patch: patch.setattr(reads, "_outage", None), "source_unavailable"),
        (send_in_a_dry_run, "proposed_side_effect"),
        (send_again, "timeout_after_typing"),
        (
            lambda patch: patch.setattr(call_results, "store_mark", lambda *_: 0),
            "timeout_after_typing",
        ),
        (lambda patch: patch.setattr(guards, "not_paused", lambda _: None), "pause_during_outage"),
    ],
)
def test_a_planted_fault_fails_the_matching_case_of_the_drill(
    drill, tmp_path, monkeypatch, plant, case
):
    plant(monkeypatch)
    result = drill(PLAIN, "--json", "-o", "out.md")
    evidence = (tmp_path / "out.md").read_text()
    assert (result.code, failed(result)[0]) == (1, case)
    assert "Result: FAILED" in evidence
    assert re.search(rf"\| {case} \|.*\| NO \|", evidence)
    assert PLANTED_SECRET not in result.out + evidence


def test_a_machine_too_busy_for_the_short_timeout_gets_a_longer_one(drill, tmp_path, monkeypatch):
    submit, entries = Fixture.submit, []

    def slow_at_first(self, request, attempt):
        entries.append(request.id)
        if len(entries) == 1:
            self.hung_up.wait(30)
        return submit(self, request, attempt)

    monkeypatch.setattr(Fixture, "submit", slow_at_first)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    result = drill(PLAIN)
    assert result.code == 0
    assert re.search(r"timeout of send is (0\.3|5)s", result.out)
    assert list(scratch.iterdir()) == []


def test_no_option_is_printed_and_a_credential_in_the_ledger_fails_the_drill(drill, tmp_path):
    policy = """[operations.send]
    adapter = "http"
    targets = ["%s"]
    options.url = "http://127.0.0.1:1/hush-path?key=hush-query"
    options.headers = { Authorization = "Bearer hush-literal", X-Other = "${API_TOKEN}" }"""
    env = {"API_TOKEN": "hush-variable"}
    for target, code in (("room", 0), ("hush-literal", 1), ("hush-variable", 1)):
        result = drill(policy % target, "--json", "-o", "out.md", env=env)
        evidence = (tmp_path / "out.md").read_text()
        assert result.code == code
        assert "hush" not in result.out + result.err + evidence
        assert ("ledger's target holds a secret-like value" in evidence) == bool(code)
        assert ("Secret-like values: 0." in evidence) != bool(code)


def test_users_text_stays_text_in_the_evidence(drill):
    text = r"<b>x</b> *a* _b_ `c` ``` [d](e) ![f](g) | ~~h~~ &amp; \ <http://example.com> #"
    quoted, owner = json.dumps(text), json.dumps(f"{text}\n# heading\x1b[2J")
    policy = (
        f"owner = {owner}\n[operations.{quoted}]\ntargets = ['t']\nschema.required = [{quoted}]"
    )
    hostile, plain = drill(policy, "-o", "-"), drill(policy.replace(quoted[1:-1], "w"), "-o", "-")

    def shape(markdown):
        return [(t.type, [child.type for child in t.children or ()]) for t in tokens(markdown)]

    assert hostile.code == 0
    assert shape(hostile.out) == shape(plain.out)
    assert f"Ran {text} without the field {text}." in words(hostile.out)
    assert "\x1b" not in hostile.out


def test_the_evidence_ends_with_the_checklist_of_the_runbook(drill):
    runbook = words((DOCS / "how-to/runbook.md").read_text())
    evidence = words(drill(PLAIN, "-o", "-").out)
    assert evidence[evidence.index("Recovery checklist") + 1 :] == runbook[2:]
    assert len([line for line in runbook if re.match(r"\d\. ", line)]) == 7


def test_the_commands_of_the_checklist_settle_an_incident(tmp_path):
    with Receiver() as receiver:
        receiver.script(Reply.drop())
        write_policy(tmp_path, receiver.url)
        write_rows(tmp_path, 1)
        assert invoke(tmp_path, "run", "rows.csv").code == 3
        lines = (line for step in CHECKLIST for line in step.commands)
        for command in (part.partition(" > ")[0] for line in lines for part in line.split(" && ")):
            filled = command.replace("ID", "r0").replace("FILE", "rows.csv")
            program, *arguments = shlex.split(filled)
            assert (program, invoke(tmp_path, *arguments).code) == ("actlatch", 0), command
        write_rows(tmp_path, 2)
        assert invoke(tmp_path, "run", "rows.csv").code == 0
        assert [request.path for request in receiver.requests] == ["/t0", "/t1"]


def test_the_preview_names_its_state_once_and_one_character_in_the_singular():
    policy = Policy.parse(f"{PLAIN}approval = true")
    sample = Request("1", "send", "room", {"text": "a"})
    row = report.drill(policy, samples=[sample]).rows[3]
    assert row.expected == "previewed (with or without approval_required), 0 invocations"
    assert "text (1 character)" in row.message


def test_all_gives_each_operation_the_cases_of_its_kind(drill):
    job = """
        [operations.look]
        kind = "read"
        targets = ["a"]
        [operations.charge]
        targets = ["a"]
        [operations.ship]
        targets = ["b"]
        requires = [{ operation = "charge", id = "charge:{payload.order}" }]
        hours = { days = "sun", from = "03:00", to = "03:01", zone = "UTC" }
    """
    result = drill(job, "--all", "--json")
    assert (result.code, failed(result)) == (0, [])
    assert [row["operation"] for row in result.rows] == ["look"] * 4 + ["charge"] * 4 + ["ship"] * 4
    assert "ship has no hours" in result.err


def test_all_fails_if_an_operation_has_no_sample(drill):
    result = drill('[operations.look]\nkind = "read"\ntargets = ["a"]\n[operations.op]', "--all")
    assert result.code == 1
    assert "Not drilled: op" in result.out
