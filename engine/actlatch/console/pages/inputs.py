"""Reading a page's URL parameters and a form's fields."""

from collections.abc import Collection
from urllib.parse import parse_qs

from actlatch.console.endpoints import HttpError, Visit
from actlatch.model.text import printable, suggestion

_MOST_CHARS = 2000
_MOST_FIELDS = 500


def parameter(visit: Visit, name: str) -> str | None:
    text = visit.request.query_params.get(name, "").strip()
    if len(text) > _MOST_CHARS or "\0" in text:
        raise HttpError(400, f"{name} is over {_MOST_CHARS} characters, or has a null character.")
    return text or None


def choice(visit: Visit, name: str, choices: Collection[str]) -> str | None:
    text = parameter(visit, name)
    if text is not None and text not in choices:
        advice = suggestion(text, choices)
        raise HttpError(400, f"{name} cannot be {printable(text, 80)}. {advice}")
    return text


def position(visit: Visit, name: str) -> int | None:
    text = parameter(visit, name)
    if text is not None and not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise HttpError(400, f"{name} must be a whole number of at most 18 digits.")
    return None if text is None else int(text)


class Form:
    """The fields of a request's `application/x-www-form-urlencoded` body."""

    def __init__(self, visit: Visit) -> None:
        try:
            self._fields = parse_qs(
                visit.body.decode(), True, errors="strict", max_num_fields=_MOST_FIELDS
            )
        except ValueError:
            raise HttpError(
                400, f"A form must be URL-encoded UTF-8, with at most {_MOST_FIELDS} fields."
            ) from None

    def all(self, name: str) -> list[str]:
        return self._fields.get(name, [])

    def text(self, name: str) -> str:
        """Empty if the field is missing."""
        first, *others = self._fields.get(name, [""])
        if others:
            raise HttpError(400, f"The form has the field {name} more than once.")
        return first.replace("\r\n", "\n").strip()
