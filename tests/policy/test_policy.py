"""Reading actlatch.toml: what it means, and what it says when it is wrong."""

import os
import traceback
from decimal import Decimal
from pathlib import Path

import attrs
import pytest

from actlatch.model.errors import NotSent, PolicyError
from actlatch.policy.amounts import amount
from actlatch.policy.operation import Approval, Limit, Operation
from actlatch.policy.people import Alerts, Operator
from actlatch.policy.policy import Policy, PolicyFile, choose_mode, store_path
from actlatch.policy.schema.check import compile_schema
from actlatch.policy.variables import expand

pytestmark = pytest.mark.usefixtures("no_collector")

SECRET = "s3cr3t-MARKER"
FULL = """\
mode = "live"
owner = "Zoë"

[operations.notify]
adapter = "http"
targets = ["team-room", "alerts-*"]
deny_targets = ["alerts-ceo"]
max_text = 2000
timeout = "10s"
approval = { field = "amount", over = 0.1, expires = "1d" }
limits = [{ count = 3, per = "1d", each = "target" }, { sum = "cost", max = "9.50", per = "1h" }]
stop_on_unknown = true
schema = { required = ["text"] }
show = ["channel"]
keep_result = false

[operations.notify.options]
url = "https://chat.example.com/rooms/{target}"
headers = { Authorization = "Bearer ${CHAT_TOKEN}" }
"""


def operation(keys=""):
    return Policy.parse(f"[operations.op]\n{keys}").operations["op"]


def complaint(read, *args):
    with pytest.raises(PolicyError) as caught:
        read(*args)
    return str(caught.value)


def saved(folder, text, encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    (folder / "actlatch.toml").write_bytes(text.encode(encoding))
    return folder / "actlatch.toml"


def test_an_empty_policy_allows_nothing():
    policy = Policy.parse("")
    assert (policy.mode, policy.owner, policy.operations) == ("read-only", None, {})


def test_an_empty_operation_table_gets_the_defaults():
    assert attrs.asdict(operation(), filter=lambda field, _: field.init) == {
        "requires": (),
        "hours": None,
        "mock_result": None,
        "adapter": None,
        "kind": "action",
        "targets": (),
        "deny_targets": (),
        "max_text": None,
        "timeout": 30,
        "approval": None,
        "limits": (),
        "stop_on_unknown": False,
        "tries": 1,
        "backoff": 1,
        "idempotent_for": None,
        "absent_after": None,
        "keep_payload": None,
        "schema": None,
        "show": (),
        "keep_result": True,
        "retry": False,
        "options": {},
    }


def test_a_policy_with_every_key_loads_while_its_credentials_are_unset(monkeypatch):
    monkeypatch.delenv("CHAT_TOKEN", raising=False)
    policy = Policy.parse(FULL)
    op = policy.operations["notify"]
    assert (policy.mode, policy.owner, op.adapter) == ("live", "Zoë", "http")
    assert (op.max_text, op.timeout, op.stop_on_unknown, op.keep_result) == (2000, 10, True, False)
    assert attrs.astuple(op.approval) == ("amount", Decimal("0.1"), 86400, (), 1)
    assert list(map(str, op.limits)) == ["3 per 1d for each target", "9.50 of cost per 1h"]
    assert (op.show, op.amount_fields) == (("channel",), ("cost", "amount"))
    assert op.options["headers"] == {"Authorization": "Bearer ${CHAT_TOKEN}"}


def test_approval_may_be_true_or_false():
    assert attrs.astuple(operation("approval = true").approval) == (None, None, 3 * 86400, (), 1)
    assert operation("approval = false").approval is None


@pytest.mark.parametrize(
    ("keys", "key", "fix"),
    [
        ('target = ["a"]', "target", "Did you mean targets?"),
        ("zzz = 1", "zzz", "Use one of: adapter"),
        ('mode = "live"', "mode", "top of the file"),
        ('adapter = "htp"', "adapter", "Did you mean http?"),
        ('targets = "a"', "targets", "square brackets"),
        ('targets = ["a", 7]', "targets[1]", "in quotes"),
        ('targets = [""]', "targets[0]", "empty"),
        ('deny_targets = ["a", "ceo "]', "deny_targets[1]", "space"),
        ('max_text = "10"', "max_text", "without quotes"),
        ("max_text = true", "max_text", "whole number"),
        ("max_text = -1", "max_text", "negative"),
        ('timeout = "2d"', "timeout", "at most 1d"),
        ("timeout = 00:00:10", "timeout", "in quotes"),
        ('stop_on_unknown = "false"', "stop_on_unknown", "without quotes"),
        ('approval = "false"', "approval", "without quotes"),
        ('approval = { field = "a" }', "approval", "both field and over"),
        ('approval = { expire = "1d" }', "approval.expire", "Did you mean expires?"),
        ('approval = { field = "a", over = nan }', "approval.over", "finite"),
        ("limits = [{ count = 1 }]", "limits[0].per", "Add it"),
        ('limits = [{ sum = "a", per = "1h" }]', "limits[0]", "max = 1000"),
        ('limits = [{ count = -1, per = "1h" }]', "limits[0].count", "negative"),
        ('limits = [{ sum = "a", max = inf, per = "1h" }]', "limits[0].max", "finite"),
        ('schema = { items = { requird = ["a"] } }', "schema", "Did you mean required?"),
        ('schema = { type = "strng" }', "schema", "at type"),
        ('schema = { items = { "$ref" = "#/$defs/gone" } }', "schema", "under $defs"),
        ("retry = true", "retry", 'kind = "read"'),
        ('kind = "read"\napproval = true', "approval", "Remove it"),
        ('adapter = "http"', "options.url", "Add it"),
        ('options = { url = "x" }', "options.url", "Remove it"),
    ],
)
def test_an_error_in_an_operation_names_the_key_and_a_fix(keys, key, fix):
    message = complaint(operation, keys)
    assert message.startswith(f"operations.op.{key} ")
    assert fix in message


@pytest.mark.parametrize(
    ("text", "start", "fix"),
    [
        ('mode = "Live"', "mode ", "Did you mean live?"),
        ('mode = "dry_run"', "mode ", "Did you mean dry-run?"),
        ("[operation.op]", "operation ", "Did you mean operations?"),
        ('[operations]\nadapter = "http"', "operations.adapter ", "[operations.NAME]"),
        ('[operations."op "]', "operations.op ", "space"),
        ('store = ":memory:"', "store ", "name a file"),
        ("\nmode = live", "This is not valid TOML", "line 2, column 8"),
        ("mode = \u201clive\u201d", "This is not valid TOML", "line 1, column 8"),
        ('mode =\u00a0"live"', "This is not valid TOML", "line 1, column 7"),
        ('```toml\nmode = "live"\n```', "This is not valid TOML", "line 1, column 1"),
        ('"\\u001b[2J" = 1', "\\x1b[2J ", "Use one of"),
        pytest.param("#" * 2**20 + "#", "The policy is longer", "1,048,576", id="long"),
        pytest.param("a = " + "[" * 9000, "The policy is nested", "too deeply", id="deep"),
    ],
)
def test_an_error_in_the_file_names_its_cause(text, start, fix):
    message = complaint(Policy.parse, text)
    assert message.startswith(start)
    assert fix in message


def test_each_error_of_a_loaded_policy_names_the_file(tmp_path):
    path = saved(tmp_path, '[operations.op]\nmax_text = "1"\ntimeout = 1')
    assert [line.split(" must ")[0] for line in complaint(Policy.load, path).splitlines()] == [
        f"{path}: operations.op.max_text",
        f"{path}: operations.op.timeout",
    ]


def test_a_file_that_cannot_be_read_is_a_policy_error(tmp_path):
    assert "actlatch init" in complaint(Policy.load, tmp_path / "none.toml")
    assert "Cannot read" in complaint(Policy.load, tmp_path)
    for encoding in ("utf-16", "cp1252"):
        assert "Save it as UTF-8" in complaint(Policy.load, saved(tmp_path, FULL, encoding))


@pytest.mark.parametrize(
    "options",
    [
        'url = ["@"]',
        'url = "@"',
        'uri = "@"',
        "url = @",
        'url = "@',
        'url = "https://a.example/@"\nurl = "@"',
        'url = "https://a.example"\nmethod = "@"',
        'url = "https://a.example"\nheaders = "@"',
        'url = "https://a.example"\nheaders = { Authorization = ["@"] }',
    ],
)
def test_no_error_or_traceback_quotes_an_options_value(options):
    keys = f'adapter = "http"\n[operations.op.options]\n{options}'.replace("@", SECRET)
    with pytest.raises(PolicyError) as caught:
        operation(keys)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_repr_shows_no_option():
    policy = Policy.parse(FULL.replace("${CHAT_TOKEN}", SECRET))
    assert SECRET in policy.operations["notify"].options["headers"]["Authorization"]
    assert SECRET not in repr(policy)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("1.5s", 1.5), ("5m", 300), ("1h30m", 5400), (" 1 h ", 3600), ("2w", 1209600)],
)
def test_a_duration_is_read_in_seconds(text, seconds):
    assert operation(f'approval = {{ expires = "{text}" }}').approval.expires == seconds


@pytest.mark.parametrize("value", ["10", '"10"', '""', '"0s"', '"-1s"', '"1M"', '"1y"', '"3651d"'])
def test_a_bad_duration_is_refused(value):
    message = complaint(operation, f"approval = {{ expires = {value} }}")
    assert message.startswith("operations.op.approval.expires must be")


def test_amounts_are_exact_decimals_from_numbers_or_text():
    assert amount(0.1) + amount(" 0.2 ") == amount("0.30") == Decimal("0.3")


@pytest.mark.parametrize("value", [-1, "1,000", "$5", "", "NaN", float("inf"), True, None, "1e99"])
def test_a_value_that_is_no_plain_number_is_refused_as_an_amount(value):
    with pytest.raises(ValueError, match=r"^must "):
        amount(value)


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("team", ["team"], ["team-room", "my-team", "Team", "team\n", ""]),
        ("alerts-*", ["alerts-", "alerts-a/b"], ["x-alerts-a", "alerts"]),
        ("*@a.com", ["me@a.com"], ["me@a.com.example", "me@aXcom"]),
        ("room-?", ["room-1"], ["room-", "room-12"]),
        ("room-[0-3]", ["room-2"], ["room-4"]),
        ("a[*]", ["a*"], ["ab"]),
        ("a|b", ["a|b"], ["a", "b"]),
    ],
)
def test_a_glob_matches_the_whole_target(glob, inside, outside):
    allow = operation(f'targets = ["first", "{glob}", "last"]')
    deny = operation(f'targets = ["*"]\ndeny_targets = ["first", "{glob}", "last"]')
    assert [target for target in inside + outside if allow.allows(target)] == inside
    assert [target for target in inside + outside if deny.allows(target)] == outside


def test_no_target_is_allowed_unless_listed_and_deny_wins():
    assert not operation().allows("a")
    op = operation('targets = ["ceo", "cto"]\ndeny_targets = ["*eo"]')
    assert (op.allows("ceo"), op.allows("cto")) == (False, True)


@pytest.mark.parametrize("denied", ["zo\u00eb", "zoe\u0308"])
def test_a_denial_holds_however_an_accent_is_encoded(denied):
    op = operation(f'targets = ["*"]\ndeny_targets = ["{denied}"]')
    assert [op.allows(name) for name in ("zo\u00eb", "zoe\u0308", "zoe")] == [False, False, True]


def test_a_schema_follows_its_own_references_and_quotes_no_value():
    op = operation(
        'schema = { "$defs".n.type = "integer", properties.count."$ref" = "#/$defs/n" }',
    )
    check = compile_schema(op.schema)
    assert check({"count": 1}) is None
    assert check({"count": SECRET}) == "payload.count breaks the schema's rule type = 'integer'"


def test_the_store_is_relative_to_the_file_and_not_the_working_folder(tmp_path, monkeypatch):
    home = tmp_path.resolve()
    saved(home / "a", "")
    saved(home / "b", 'store = "data/x.db"')
    (home / "link.toml").symlink_to(home / "a/actlatch.toml")
    monkeypatch.chdir(home)
    policies = [Policy.load(name) for name in ("a/actlatch.toml", "link.toml", "b/actlatch.toml")]
    monkeypatch.chdir(home / "b")
    assert list(map(store_path, policies)) == [home / "a/actlatch.db"] * 2 + [home / "b/data/x.db"]


def test_variables_are_filled_in_the_stores_path_and_not_in_targets(tmp_path, monkeypatch):
    policy = Policy.parse('store = "${WHERE}/x.db"\n[operations.op]\ntargets = ["${WHERE}"]')
    monkeypatch.delenv("WHERE", raising=False)
    assert "variable WHERE" in complaint(store_path, policy)
    monkeypatch.setenv("WHERE", os.fspath(tmp_path))
    assert store_path(policy) == tmp_path / "x.db"
    assert not policy.operations["op"].allows(os.fspath(tmp_path))


def test_a_variable_is_filled_once_and_an_empty_one_means_not_sent(monkeypatch):
    monkeypatch.setenv("OUTER", "${INNER}")
    monkeypatch.setenv("INNER", "")
    assert expand("a ${OUTER}") == "a ${INNER}"
    with pytest.raises(NotSent, match="unset_variable:INNER"):
        expand("${INNER}")


def test_a_caller_may_pick_any_mode_but_live():
    policy = Policy.parse('mode = "dry-run"')
    picks = [None, "read-only", "dry-run", "mock"]
    assert [choose_mode(policy, mode) for mode in picks] == ["dry-run", *picks[1:]]
    assert "Only the policy" in complaint(choose_mode, policy, "live")
    assert "Did you mean live?" in complaint(choose_mode, policy, "LIVE")
    assert choose_mode(Policy.parse(FULL), "live") == "live"


def test_a_policys_digest_follows_its_content_and_not_its_layout():
    digest = Policy.parse('mode = "live"\nowner = "a"').digest
    assert Policy.parse("owner='a' # who\n\nmode='live'").digest == digest
    edits = [("", ""), ("live", "mock"), ("-ceo", "-cto"), ("2000", "2001"), ("chat.", "talk.")]
    assert len({Policy.parse(FULL.replace(*edit)).digest for edit in edits}) == len(edits)


def test_a_loaded_policy_cannot_be_changed():
    policy = Policy.parse(FULL)
    op = policy.operations["notify"]
    for thing, name in [(policy, "mode"), (op, "targets"), (op.limits[0], "count")]:
        with pytest.raises(AttributeError):
            setattr(thing, name, None)
    for table in (policy.operations, op.options, op.options["headers"], op.schema):
        with pytest.raises(TypeError, match="frozen"):
            table["new"] = 1
    with pytest.raises(TypeError, match="frozen"):
        op.schema["required"].clear()


@pytest.mark.parametrize("text", ["\ufeff" + FULL, FULL.replace("\n", "\r\n"), FULL.rstrip()])
def test_a_file_as_an_editor_saves_it_is_the_same_policy(tmp_path, text):
    clean = Policy.parse(FULL)
    for policy in (Policy.load(saved(tmp_path, text)), Policy.parse(text)):
        assert (policy.digest, policy.operations) == (clean.digest, clean.operations)


def test_the_reference_page_has_a_row_for_every_key():
    page = (Path(__file__).parents[2] / "docs/reference/policy.md").read_text(encoding="utf-8")
    first_cells = "".join(line.split("|")[1] for line in page.splitlines() if line[:1] == "|")
    keys = [
        field.name
        for cls in (PolicyFile, Operation, Approval, Limit, Operator, Alerts)
        for field in attrs.fields(cls)
        if field.init
    ]
    assert [key for key in keys if f"`{key}`" not in first_cells] == []
