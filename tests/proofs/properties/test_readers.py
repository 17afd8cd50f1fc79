"""Whatever they are given, the readers return a value or raise their own error, fit to print."""

import csv
import io
import json
import re
import tomllib
from collections import Counter

import pytest
from hypothesis import strategies as st

from actlatch import Policy, PolicyError, Request, RequestError, read_requests
from actlatch.model.request import validate
from proofs.properties.effort import efforts, for_all

pytestmark = pytest.mark.usefixtures("no_collector")

POLICY = """
mode = "live"
owner = "ops@example.com"
store = "a.db"
[operations.post]
adapter = "http"
targets = ["room-*"]
deny_targets = ["room-1"]
max_text = 20
timeout = "10s"
approval = { field = "amount", over = 200, expires = "1d" }
limits = [{ count = 3, per = "1d", each = "target" }, { sum = "amount", max = 9, per = "1h" }]
show = ["amount"]
[operations.post.options]
url = "https://example.com/{target}?key=SECRET"
headers = { Authorization = "Bearer SECRET" }
confirm_if = { ok = true }
result_fields = ["id"]
proxy = "http://user:SECRET@example.com"
[operations.mail]
adapter = "smtp"
targets = ["*@example.com"]
options = { host = "h", port = 25, sender = "a@example.com", username = "u", password = "SECRET" }
[operations.tool]
adapter = "command"
kind = "read"
options = { argv = ["tool", "{target}"], env = { KEY = "SECRET" }, not_sent_codes = [3] }
[operations.own.schema]
"$id" = "https://example.com/s"
"$schema" = "https://json-schema.org/draft/2020-12/schema"
required = ["text"]
properties = { text = { "$ref" = "#/$defs/text" } }
"$defs" = { text = { type = "string", pattern = "a+" } }
"""
WORDS = ["", " ", "\0", "\x1b[2J", "a\nb", "\u202e", "\u0663s", "\u00b2", "9" * 5000, "1e999999999"]
WORDS += ["nan", "-1", "${", "${A}", "{target}", "[", "[z-a]", "(", "a{99999999999}", "~nobody/x"]
WORDS += ["http://[", "http://a:b", "#", "#/required/x", "#/required/0", "#/$id/x", "a@", "<a@b"]
WORDS += [f"http://json-schema.org/draft-0{n}/schema#" for n in (3, 4, 7)]
ODD = [*WORDS, True, 0, -1, 2**63, 1.5, 1e308, [], {}, [[]], [1], [{}], {"a": 1}, {"$ref": 1}]
KEYS = [*sorted(set(re.findall(r"([\w$]+)\"? =", POLICY))), "", "a\nb", "items", "id", "extends"]
VALUES = st.recursive(
    st.sampled_from(ODD),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=3,
)

FILES = [
    b'id,operation,target,text\r\n1,notify,ana,"SECRET, ""b""\nc"\r\n2,notify,bo,SECRET\r\n',
    b"\xef\xbb\xbfsep=;\nTitle\nID; Operation; Target; Text\n1; notify; ana; SECRET\n",
    b'{"id": 1, "operation": "notify", "target": "ana", "text": "SECRET"}\n' * 2,
    b'[{"id": "1", "operation": "n", "target": "a", "payload": {"text": ["SECRET", 1.5]}}\n]',
]
SCRAPS = [bytes([byte]) for byte in b"\0\t\n\r\x1b \"',;|:[]{}\\-.e0\xff\xc3"]
SCRAPS += [b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xe2\x80\xa8", b"\\ud800", b"NaN", b"null", b"id"]
SCRAPS += [b"e999999999999999999999", b"9" * 5000, b"[" * 2000, b'"payload":', b"sep=", b'sep="\n']
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 6), st.sampled_from(SCRAPS)), max_size=3
)
TEMPLATES = st.sampled_from(["{id}", "{text}", "{payload.text}", "{", "{}", "{a!r}", "{id:>9}", ""])
OPTIONS = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "id": TEMPLATES,
        "target": TEMPLATES,
        "fields": st.dictionaries(st.sampled_from(["", "a"]), TEMPLATES),
        "encoding": st.sampled_from(["utf-16", "cp1252", "utf-7", "idna", "unicode_escape", "hex"]),
    },
)


def edited(content, edits):
    for place, length, scrap in edits:
        place %= len(content) + 1
        content = content[:place] + scrap + content[place + length :]
    return content


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


PLACES = list(places(tomllib.loads(POLICY)))


def policy_with(changes):
    """The policy with each value put at its place, or beside it under `key`."""
    data = tomllib.loads(POLICY)
    tables = []
    for (*path, last), key, value in changes:
        table = data
        for step in path:
            table = table[step]
        tables.append((table, key if key is not None and isinstance(table, dict) else last, value))
    for table, key, value in tables:
        table[key] = value
    # Only the operations that changed, since each takes time to check.
    changed = {path[1] for path, *_ in changes if len(path) > 1}
    if changed and isinstance(data["operations"], dict):
        data["operations"] = {k: v for k, v in data["operations"].items() if k in changed}
    return "\n".join(f"{toml(key)} = {toml(value)}" for key, value in data.items())


def result_of(read, error_type):
    """What was read, or None after a clear error."""
    try:
        value = read()
    except error_type as error:
        message = str(error)
    else:
        assert "SECRET" not in repr(value)
        return value
    assert message
    assert all(line.isprintable() for line in message.split("\n"))
    return None


@efforts(30, 2000)
def test_a_policy_with_odd_keys_and_values_is_read_or_refused(examples):
    change = st.tuples(st.sampled_from(PLACES), st.none() | st.sampled_from(KEYS), VALUES)

    @for_all(examples, st.lists(change, min_size=1, max_size=2))
    def _(changes):
        result_of(lambda: Policy.parse(policy_with(changes)), PolicyError)


@pytest.mark.parametrize(
    "schema",
    [
        {"pattern": "a{99999999999}"},
        {"pattern": "(" * 2000},
        {"$schema": "http://json-schema.org/draft-04/schema#", "$ref": 1},
        {"minimum": 1, "$ref": "#/minimum/x"},
        {"required": ["a"], "$ref": "#/required/x"},
        {"$schema": "http://["},
    ],
)
def test_a_schema_that_trips_the_schema_library_is_refused(schema):
    with pytest.raises(PolicyError, match=r"operations\.own\.schema (is|has) "):
        Policy.parse(f"operations.own.schema = {toml(schema)}")


@pytest.mark.long
def test_a_policy_with_each_odd_value_in_each_place_is_read_or_refused():
    read = Counter()
    for place in PLACES:
        for value in ODD:
            text = policy_with([(place, None, value)])
            read[result_of(lambda: Policy.parse(text), PolicyError) is None] += 1  # noqa: B023
    assert min(read[True], read[False]) > 100


@efforts(15, 1000)
def test_a_policy_file_with_stray_bytes_is_read_or_refused(tmp_path, examples):
    @for_all(examples, EDITS)
    def _(edits):
        (tmp_path / "p.toml").write_bytes(edited(POLICY.encode(), edits))
        policy = result_of(lambda: Policy.load(tmp_path / "p.toml"), PolicyError)
        assert policy or edits


@efforts(50, 2000)
def test_a_request_file_with_stray_bytes_gives_valid_requests_or_is_refused(tmp_path, examples):
    suffixes = st.sampled_from(["", ".csv", ".json"])

    @for_all(examples, st.sampled_from(FILES), EDITS, suffixes, OPTIONS)
    def _(content, edits, suffix, options):
        path = tmp_path / f"rows{suffix}"
        path.write_bytes(edited(content, edits))
        requests = result_of(lambda: read_requests(path, **options), RequestError)
        assert requests or edits or suffix or options
        for request in requests or ():
            validate(request)


@efforts(10, 300)
def test_any_cells_come_back_as_they_were_written_in_each_format(tmp_path, examples):
    cells = st.text("a\u00e9\U0001f600 \t\n\"',;|\\{}=\u2028\x0c")

    @for_all(examples, st.lists(cells, min_size=1, max_size=3), st.sampled_from(",;\t|"))
    def _(texts, delimiter):
        rows = [
            {"id": str(n), "operation": "notify", "target": "ana", "text": text}
            for n, text in enumerate(texts)
        ]
        sheet = io.StringIO()
        csv.writer(sheet, delimiter=delimiter).writerows([rows[0], *(r.values() for r in rows)])
        lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
        expected = [Request(row["id"], "notify", "ana", {"text": row["text"]}) for row in rows]
        for content in (sheet.getvalue(), lines, json.dumps(rows, indent=1)):
            (tmp_path / "rows").write_bytes(content.encode())
            assert list(read_requests(tmp_path / "rows")) == expected
