"""Stored ids were made by these templates, so no syntax or spelling here may ever change."""

import datetime
import enum
import json
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import pytest

from actlatch import Engine, Policy, PolicyError, RequestError, read_requests
from actlatch.gateway.arguments import fill


class Colour(enum.Enum):
    RED = "r"


@pytest.fixture
def file_id(tmp_path):
    def make(template, row):
        path = tmp_path / "rows.jsonl"
        path.write_text(json.dumps(row))
        return read_requests(path, operation="op", id=template, target="{=t}")[0].id

    return make


@pytest.fixture
def call_id(tmp_path):
    policy = Policy.parse('mode = "dry-run"\n[operations.op]\ntargets = ["*"]')
    with Engine(policy, store=tmp_path / "db") as engine:
        yield (
            lambda template, a: (
                engine.action("op", id=template, target="t", exclude=["a"])(lambda a: None)(a).id
            )
        )


def tool_id(template, arguments):
    Policy.parse(f'[operations.op]\nadapter = "mcp"\noptions.id = {json.dumps(template)}')
    return fill(template, arguments)


@pytest.mark.parametrize(
    ("template", "row", "id"),
    [
        ("x:{ Invoice  no }", {"invoice_no": "007"}, "x:007"),
        ("{{{a}}}-{b}{a}", {"a": "1", "b": "{a}"}, "{1}-{a}1"),
        ("x:{Paid: net!}", {"Paid: net!": "y"}, "x:y"),
        ("x:{a[}{b]}", {"a[": "1", "b]": "2"}, "x:12"),
        ("x:{=a}", {"=a": "1"}, "x:1"),
        ("x:{a.b}", {"a": {"b": "1"}}, "x:1"),
        ("x:{a}", {"a": 17}, "x:17"),
    ],
)
def test_a_file_template_keeps_its_spelling(file_id, template, row, id):
    assert file_id(template, row) == id


@pytest.mark.parametrize(
    ("template", "value", "id"),
    [
        ("{{{a}}}", "{a}", "{{a}}"),
        ("x:{a}", 17.0, "x:17"),
        ("x:{a}", True, "x:True"),
        ("x:{a}", 1e-7, "x:1e-07"),
        ("x:{a}", Decimal("1.50"), "x:1.5"),
        ("x:{a}", Colour.RED, "x:r"),
        ("x:{a}", UUID(int=1), "x:00000000-0000-0000-0000-000000000001"),
        ("x:{a}", datetime.date(2025, 3, 1), "x:2025-03-01"),
        ("x:{a:%H:%M!}", datetime.time(9, 5), "x:09:05!"),
        ("x:{a:{%Y}}", datetime.date(2025, 3, 1), "x:{2025}"),
        ("x:{a:05.1f}{a:}", 2, "x:002.02"),
        ("x:{a.b[0]}", SimpleNamespace(b=["y"]), "x:y"),
        ("x:{a[k:}]}", {"k:}": "y"}, "x:y"),
    ],
)
def test_a_decorator_template_keeps_its_spelling(call_id, template, value, id):
    assert call_id(template, value) == id


@pytest.mark.parametrize(
    ("template", "arguments", "id"),
    [
        ("{{{ a }}}", {"a": "{a}"}, "{{a}}"),
        ("x:{a}", {"a": 17.0}, "x:17"),
        ("x:{a}", {"a": True}, "x:true"),
        ("x:{a:}", {"a": "1.50"}, "x:1.50"),
        ("x:{a.b}", {"a": {"b": 1.5}}, "x:1.5"),
        ("x:{a[k:}]}", {"a[k:}]": "y"}, "x:y"),
    ],
)
def test_a_tool_template_keeps_its_spelling(template, arguments, id):
    assert tool_id(template, arguments) == id


@pytest.mark.parametrize("template", ["{a}{", "{a}}", "{a}{}", "{a}{ }", "{{a}", "{a{a}}"])
def test_every_template_refuses_a_brace_that_names_nothing(file_id, call_id, template):
    with pytest.raises(RequestError, match="brace"):
        file_id(template, {"a": "1"})
    with pytest.raises(ValueError):  # noqa: PT011
        call_id(template, "1")
    with pytest.raises(PolicyError, match="brace"):
        tool_id(template, {"a": "1"})


@pytest.mark.parametrize("template", ["{a!r}", "{ a }"])
def test_a_decorator_template_refuses_a_conversion_and_padding(call_id, template):
    with pytest.raises(ValueError, match=r"cannot use|no argument"):
        call_id(template, "1")


@pytest.mark.parametrize("template", ["{a!r}", "{a:5}"])
def test_a_tool_template_refuses_a_conversion_and_a_format(template):
    with pytest.raises(PolicyError, match="brace"):
        tool_id(template, {"a": "1"})
