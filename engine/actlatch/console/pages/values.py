"""Other people's text and JSON as HTML that hides nothing and cannot reorder what is around it."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import regex
from markupsafe import Markup, escape

# Whatever has no shape of its own: controls, direction marks, odd spaces, fillers and selectors.
_UNSEEN = regex.compile(r"(?V1)[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[ \n\t]]+")
# Beyond these, nested lists are too narrow to read and too slow to lay out.
_MOST_VALUES = 500
_DEEPEST = 4


def _named(found: "regex.Match[str]") -> str:
    codes = " ".join(f"U+{ord(c):04X}" for c in found[0])
    return f'<mark title="Invisible character">{codes}</mark>'


def text(words: str) -> Markup:
    return Markup(f"<bdi>{_UNSEEN.sub(_named, str(escape(words)))}</bdi>")


def fields(value: Any) -> Markup:
    """JSON as a list of named fields. A large or deep part is shown whole, as indented JSON."""
    if next(islice(_parts(value), _MOST_VALUES, None), None):
        return _as_json(value)
    return _fields(value, 0)


def _parts(value: Any) -> Iterator[bool]:
    yield True
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(each)


def _fields(value: Any, depth: int) -> Markup:
    if isinstance(value, str) and value.strip():
        return text(value)
    if not (value and isinstance(value, Mapping | list | tuple)):
        return Markup('<code class="literal">{}</code>').format(text(json.dumps(value)))
    if depth == _DEEPEST:
        return _as_json(value)
    if isinstance(value, Mapping):
        row = Markup("<div><dt>{}</dt><dd>{}</dd></div>")
        rows = (row.format(_fields(name, 0), _fields(v, depth + 1)) for name, v in value.items())
        return Markup('<dl class="fields">{}</dl>').format(Markup().join(rows))
    items = (Markup("<li>{}</li>").format(_fields(each, depth + 1)) for each in value)
    return Markup('<ol class="items">{}</ol>').format(Markup().join(items))


def _as_json(value: Any) -> Markup:
    return Markup("<pre>{}</pre>").format(text(json.dumps(value, ensure_ascii=False, indent=1)))
