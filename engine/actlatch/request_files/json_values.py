"""A JSON decoder that refuses whatever `json` would quietly drop or change."""

import json
import math
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from actlatch.model.errors import RequestError
from actlatch.request_files.layout import quoted

MAX_DIGITS = 600


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise RequestError(f"the key {quoted(key)} appears twice in one object")
            seen.add(key)
    return result


def _short(number: str) -> str:
    if len(number) > MAX_DIGITS:
        raise RequestError(f"a number is longer than {MAX_DIGITS} characters. Put it in quotes")
    return number


def _float(text: str) -> float:
    value = float(_short(text))
    if repr(value) == text:
        return value
    try:
        # Many programs write a float with 17 digits, so that 0.1 is 0.10000000000000001.
        if math.isfinite(value) and Decimal(text) in map(Decimal, (repr(value), f"{value:.17g}")):
            return value
    except InvalidOperation:
        pass
    raise RequestError("a number would change if it were read as a float. Put it in quotes")


def _constant(_name: str) -> NoReturn:
    raise RequestError("NaN and Infinity are not JSON. Use null or text")


def strict_decoder() -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=_object,
        parse_float=_float,
        parse_int=lambda text: int(_short(text)),
        parse_constant=_constant,
    )
