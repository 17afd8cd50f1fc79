"""The policy: the only thing that authorises an action."""

import hashlib
import math
import os
from collections.abc import Mapping
from datetime import date, time
from pathlib import Path
from typing import Any, Literal, NamedTuple

import attrs

from actlatch.model.errors import PolicyError, RequestError
from actlatch.model.payload import FrozenDict, canonical, freeze
from actlatch.model.request import check_name
from actlatch.model.states import Mode
from actlatch.model.store_address import is_url
from actlatch.model.text import printable, suggestion
from actlatch.policy.hook_rules import HookRules
from actlatch.policy.keys import key
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.policy.people import Alerts, Operator, check_person
from actlatch.policy.reading import join, read_table
from actlatch.policy.schema.check import compile_schema
from actlatch.policy.variables import UnsetVariable, expand

MAX_POLICY_CHARS = 1024 * 1024


@attrs.frozen(kw_only=True)
class PolicyFile:
    """The keys at the top of the file."""

    mode: Literal["read-only", "dry-run", "mock", "live"] = attrs.field(
        default="read-only", metadata=key(about="Only live really sends an action.")
    )
    owner: str | None = attrs.field(
        default=None, metadata=key(about="Who answers for this policy.")
    )
    store: str = attrs.field(
        default="actlatch.db",
        metadata=key(about="A SQLite file, relative to this one, or a PostgreSQL URL."),
    )
    operations: Mapping[str, Any] = attrs.field(
        default=FrozenDict(), metadata=key(about="One table for each operation that is allowed.")
    )
    hook: HookRules = attrs.field(
        factory=HookRules, metadata=key(about="The tools that `actlatch hook` lets an agent call.")
    )
    operators: Mapping[str, Any] = attrs.field(
        default=FrozenDict(),
        metadata=key(about="One table for each person or program that may use the console."),
    )
    alerts: Alerts = attrs.field(
        factory=Alerts, metadata=key(about="Where to announce what needs a person.")
    )


@attrs.frozen(kw_only=True)
class Policy:
    """A checked, frozen policy. Get one from `Policy.load` or `Policy.parse`.

    `digest` identifies its content, whatever the comments and the order of keys.
    """

    mode: Mode
    owner: str | None
    digest: str
    path: Path | None
    operations: Mapping[str, Operation] = attrs.field(hash=False)
    _store: str = attrs.field(repr=False)
    _folder: Path = attrs.field(repr=False)
    _hook: HookRules = attrs.field(repr=False)
    _operators: Mapping[str, Operator] = attrs.field(default=FrozenDict(), repr=False, hash=False)
    _alerts: Alerts = attrs.field(factory=Alerts, repr=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str] = "actlatch.toml") -> "Policy":
        """Read a TOML file in UTF-8. Raises `PolicyError`, which names the key at fault."""
        return load_policy(path)

    @classmethod
    def parse(cls, text: str) -> "Policy":
        """Read TOML text. With no file to go by, `store` is relative to the present folder."""
        return _parse(text.removeprefix("\ufeff"), None, Path.cwd())


class Internals(NamedTuple):
    """What a policy holds beyond its public attributes. Relative paths start at `folder`."""

    store: str
    folder: Path
    hook: HookRules
    operators: Mapping[str, Operator]
    alerts: Alerts


def internals(policy: Policy) -> Internals:
    return Internals(*(getattr(policy, f"_{name}") for name in Internals._fields))


def fill_in_store(text: str) -> str:
    try:
        return expand(text)
    except UnsetVariable as error:
        raise PolicyError(f"store needs the environment variable {error.name}. Set it.") from None


def store_path(policy: Policy) -> Path | str:
    """Where the policy keeps its store: a file, or a URL that may hold a password."""
    store, folder, *_ = internals(policy)
    place = fill_in_store(store)
    return place.strip() if is_url(place) else folder / os.path.expanduser(place)  # noqa: PTH111


def choose_mode(policy: Policy, asked: str | None) -> Mode:
    """The mode that a caller gets. `live` comes from the policy alone."""
    if asked is None:
        return policy.mode
    if asked not in tuple(Mode):
        raise PolicyError(f"{printable(str(asked))} is not a mode. {suggestion(str(asked), Mode)}")
    if asked == Mode.LIVE and policy.mode is not Mode.LIVE:
        raise PolicyError(
            f"Only the policy can grant live mode, and it says {policy.mode}. "
            'Set mode = "live" there.'
        )
    return Mode(asked)


def load_policy(path: str | os.PathLike[str], *, schemas: bool = True) -> Policy:
    """`Policy.load`. A caller that judges no payload can skip the slow check of the schemas."""
    name = printable(os.fspath(path))
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_POLICY_CHARS + 1)
    except FileNotFoundError:
        raise PolicyError(f"There is no policy at {name}. `actlatch init` writes one.") from None
    except OSError as error:
        raise PolicyError(f"Cannot read the policy {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise PolicyError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    # A link is followed, so that two names for one policy cannot mean two stores.
    real = Path(path).resolve()
    try:
        return _parse(text, real, real.parent, schemas)
    except PolicyError as error:
        lines = str(error).splitlines()
        raise PolicyError("\n".join(f"{name}: {line}" for line in lines)) from None


def _parse(text: str, path: Path | None, folder: Path, schemas: bool = True) -> Policy:
    data, form = _toml(text)
    file = read_table(data, PolicyFile)
    if file.store.strip() in ("", ":memory:") or "\0" in file.store:
        raise PolicyError('store must name a file, such as "actlatch.db".')
    operations = {
        name: _operation(name, table, folder, schemas) for name, table in file.operations.items()
    }
    _check_requirements(operations)
    return Policy(
        mode=Mode(file.mode),
        owner=file.owner,
        digest=hashlib.sha256(form).hexdigest()[:16],
        path=path,
        operations=FrozenDict(operations),
        store=file.store,
        folder=folder,
        hook=file.hook,
        operators=FrozenDict(
            {name: _operator(name, each) for name, each in file.operators.items()}
        ),
        alerts=file.alerts,
    )


def _toml(text: str) -> tuple[Mapping[str, Any], bytes]:
    import tomllib

    if len(text) > MAX_POLICY_CHARS:
        raise PolicyError(f"The policy is longer than {MAX_POLICY_CHARS:,} characters.")
    try:
        tables = tomllib.loads(text)
        _refuse_what_json_lacks(tables, "")
        data = freeze(tables, "policy")
        return data, canonical(data)
    except PolicyError:
        raise
    except RequestError as error:
        raise PolicyError(str(error).replace("the payload", "The policy")) from None
    except RecursionError:
        raise PolicyError("The policy is nested too deeply.") from None
    except ValueError as error:
        raise PolicyError(f"This is not valid TOML: {printable(str(error), 300)}.") from None


def _refuse_what_json_lacks(value: Any, where: str) -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            _refuse_what_json_lacks(item, join(where, name))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            _refuse_what_json_lacks(item, f"{where}[{index}]")
    elif isinstance(value, date | time):
        raise PolicyError(f"{where} is a date or a time, which no key takes. Write text in quotes.")
    elif isinstance(value, float) and not math.isfinite(value):
        raise PolicyError(f"{where} must be a finite number.")


def _check_requirements(operations: Mapping[str, Operation]) -> None:
    for name, operation in operations.items():
        for index, step in enumerate(operation.requires):
            where = f"{join('operations', name)}.requires[{index}].operation"
            if step.operation not in operations:
                advice = suggestion(step.operation, operations)
                raise PolicyError(f"{where} is not an operation of this policy. {advice}")
            if operations[step.operation].kind == "read":
                raise PolicyError(f"{where} is a read, which is never stored. Name an action.")
            if operations[step.operation].repeatable:
                raise PolicyError(f"{where} is repeatable, so no id stands for it. Name an action.")
            if operation.repeatable and any(field == "id" for _, field in step.pieces):
                raise PolicyError(
                    f"{where.removesuffix('operation')}id cannot use {{id}}, since each call of a "
                    "repeatable operation gets another id. Use {payload.NAME} or {target}."
                )


def _operator(name: str, table: Any) -> Operator:
    where = join("operators", name)
    try:
        check_person(name)
    except RequestError as error:
        raise PolicyError(f"{where} needs another name: {error}.") from None
    if not isinstance(table, dict):
        raise PolicyError(f"{where} must be a table. Put may under a line [operators.NAME].")
    return read_table(table, Operator, where)


def _operation(name: str, table: Any, folder: Path, schemas: bool) -> Operation:
    where = join("operations", name)
    try:
        check_name("operation", name)
    except RequestError as error:
        raise PolicyError(f"{where} needs another name: {error}.") from None
    if not isinstance(table, dict):
        raise PolicyError(f"{where} must be a table. Put keys under a line [operations.NAME].")
    table = dict(table)
    for stray in sorted(table.keys() & {"mode", "owner", "store"}):
        raise PolicyError(f"{where}.{stray} belongs at the top of the file, above every table.")
    if table.get("approval") is True:
        table["approval"] = {}
    elif table.get("approval") is False:
        del table["approval"]
    elif not isinstance(table.get("approval", {}), dict):
        raise PolicyError(f"{where}.approval must be true, false or a table, without quotes.")
    if table.get("approval", {}).get("approvers") in ([], ()):
        # It would otherwise read as "anyone", the opposite of what it says.
        raise PolicyError(f"{where}.approval.approvers is empty. Name someone, or remove it.")
    operation = read_table(table, Operation, where)
    object.__setattr__(operation, "folder", folder)
    read_options(operation, f"{where}.options")
    if schemas and operation.schema is not None:
        try:
            compile_schema(operation.schema)
        except ValueError as error:
            raise PolicyError(f"{where}.schema {error}") from None
    return operation
