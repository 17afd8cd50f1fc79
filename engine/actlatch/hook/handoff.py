"""The one piece of inline code that a script tool may run: data, assigned to one name.

    handoff    = body | ["async"] parameter "=>" (body | "{" body "}")
    body       = (assignment | "(" assignment ")") [";"]
    parameter  = "()" | "(" name ")" | name
    assignment = NAME "=" JSON

Only JSON's own white space may lie between the parts. Comments, template strings, calls and second
statements are not looked for: the grammar has no place for them.
"""

import json
import re
from typing import Any, NoReturn

from actlatch.policy.hook_rules import JS_NAME

_GAP = r"[ \t\r\n]*+"
_PARAMETER = rf"\({_GAP}(?P<inside>{JS_NAME})?{_GAP}\)|(?P<bare>{JS_NAME})"
# A line break after `async` or before `=>` would end the statement.
_ARROW = rf"(?:async(?: ++|(?=\()))?(?:{_PARAMETER}) *+=>{_GAP}(?P<brace>\{{)?"


class NotTheHandoff(Exception):
    """Its text says what is wrong, and quotes none of the code."""


def check_handoff(code: str, name: str) -> None:
    """Raise `NotTheHandoff` unless `code` does nothing but assign one JSON literal to `name`."""
    start = rf"{_GAP}(?:{_ARROW})?{_GAP}(?P<bracket>\()?{_GAP}{re.escape(name)}{_GAP}={_GAP}"
    head = re.match(start, code)
    if head is None:
        raise NotTheHandoff(f"it does not start by assigning to {name}")
    if name.partition(".")[0] in (head["inside"], head["bare"]):
        raise NotTheHandoff(f"its parameter hides {name}")
    if "\u2028" in code or "\u2029" in code:
        raise NotTheHandoff(r"it holds a line separator, which must be written \u2028 or \u2029")
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_not_json, parse_int=len)
    try:
        _, end = decoder.raw_decode(code, head.end())
    except ValueError:
        _not_json()
    except RecursionError:
        raise NotTheHandoff("its value is nested too deeply") from None
    bracket, brace = r"\)" if head["bracket"] else "", r"\}" if head["brace"] else ""
    if not re.fullmatch(f"{_GAP}{bracket}{_GAP};?{_GAP}{brace}{_GAP}", code[end:]):
        raise NotTheHandoff("it does not end with the JSON value")


def _object(pairs: list[tuple[str, Any]]) -> None:
    # The one place where JavaScript reads a JSON text as more than data.
    if any(key == "__proto__" for key, _ in pairs):
        raise NotTheHandoff("its value has the key __proto__, which would set a prototype")


def _not_json(_constant: str = "") -> NoReturn:
    raise NotTheHandoff("its value is not strict JSON, with keys and text in double quotes")
