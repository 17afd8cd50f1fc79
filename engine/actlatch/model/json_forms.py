"""Records as JSON. `--json` and the HTTP API both give these forms."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from actlatch.model.outcome import Outcome
from actlatch.model.records import Action
from actlatch.model.results import result_json

ONLY_IN_SHOW = ("result", "payload", "history", "evidence")


def record_json(record: object) -> str:
    """An attrs record or a mapping as one line of JSON, in ASCII."""
    return json.dumps(fields_of(record), default=jsonable)


def outcome_fields(outcome: Outcome[Any]) -> dict[str, object]:
    """`Outcome.to_dict`, but its times are written like all others."""
    result = result_json(outcome.result)
    return fields_of(outcome) | {
        "result": result and json.loads(result),
        "result_kept": outcome.result_kept and result is not None,
    }


def listed_fields(action: Action) -> dict[str, object]:
    return {name: value for name, value in fields_of(action).items() if name not in ONLY_IN_SHOW}


def fields_of(record: object) -> dict[str, object]:
    if isinstance(record, Mapping):
        return dict(record)
    if attrs.has(type(record)):
        return attrs.asdict(record, recurse=False)  # type: ignore[arg-type]
    raise TypeError(f"{type(record).__name__} has no form in JSON.")


def jsonable(value: object) -> object:
    """The `default` of `json.dumps`."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return fields_of(value)
