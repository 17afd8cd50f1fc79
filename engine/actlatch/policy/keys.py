"""The declaration of a policy key, which sits on the key's field.

The field's type and default say how the key is read. Its `Key` says the rest, and `check`, the
comparison, the diagrams and the policy's JSON Schema all follow it. So a number, a duration or a
switch needs nothing but its field:

    tries: int = attrs.field(
        default=1,
        metadata=key(
            about="How many submissions one run may make.",
            minimum=1,
            only_for=SENDING_KINDS,
            wider="higher",
            subject="The number of tries",
            label="up to {} tries",
            moves=((State.SUBMITTED, "release"),),
        ),
    )

A list or a table also needs a function in explore/comparison/changes.py. Without one, and for any
key that states no direction, every change counts as wider.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import attrs

from actlatch.model.states import State
from actlatch.model.text import duration, printable
from actlatch.policy.reading import BadKey, Seconds, key_name

Kind = Literal["action", "repeatable", "read"]
KINDS: tuple[Kind, ...] = get_args(Kind)
SENDING_KINDS: tuple[Kind, ...] = ("action", "repeatable")

# With more than this, a diagram is of no use to a reader.
_MOST_GLOBS = 20


class Key(NamedTuple):
    """What one key means. A key is "set" when its value is not the default."""

    # One sentence, which an editor shows.
    about: str = ""

    # Reading. The bounds are inclusive, and in seconds for a duration.
    minimum: float | None = None
    maximum: float | None = None
    only_for: tuple[Kind, ...] = KINDS

    # The summary that `check` prints.
    listed: Literal["always", "if set", "never"] = "if set"
    summary: Callable[[Any], object] | None = None

    # The comparison. True counts as higher than false.
    wider: Literal["higher", "lower"] | None = None
    # For a key whose default is None: the direction of leaving it out, and the words for that.
    removing_is: Literal["wider", "narrower"] | None = None
    unset: str = "none"
    # A number is described as "SUBJECT goes from 1 UNIT to 2 UNITs."
    subject: str = ""
    unit: str = ""
    # A switch has a sentence for each way.
    turned_on: str = ""
    turned_off: str = ""

    # The diagrams. `label` has {} for the value, or is a function that gives the lines.
    label: str | Callable[[Any], Sequence[str]] = ""
    label_default: bool = False
    unset_label: str = ""
    # The label goes where this guard is spelt out, and on each of these (source, trigger) rows.
    guard: str | None = None
    moves: tuple[tuple[State, str], ...] = ()

    # `declared` copies these from the field.
    name: str = ""
    default: object = None
    is_duration: bool = False

    def is_set(self, value: object) -> bool:
        return value != self.default

    def words(self, value: Any) -> str:
        """A number or a duration as a sentence has it."""
        if value is None:
            return self.unset
        if self.is_duration:
            return duration(value)
        return f"{value} {self.unit}{'s' * (value != 1)}" if self.unit else str(value)

    def check_bounds(self, value: Any) -> None:
        if value is None:
            return
        if self.minimum is not None and value < self.minimum:
            least = f"be at least {self.words(self.minimum)}" if self.minimum else "not be negative"
            raise BadKey(self.name, f"must {least}")
        if self.maximum is not None and value > self.maximum:
            raise BadKey(self.name, f"must be at most {self.words(self.maximum)}")

    def lines(self, value: object) -> list[str]:
        """What a diagram says for this value."""
        if callable(self.label):
            return list(self.label(value))
        return [(self.label or f"{self.name} {{}}").format(self.words(value))]


def key(**declaration: Any) -> dict[type, Key]:
    """The `metadata` of a key's field. The arguments are those of `Key`."""
    return {Key: Key(**declaration)}


@cache
def declared(table: type) -> Mapping[str, Key]:
    """The keys of a table's class, in the order of its fields."""
    keys = {}
    for field in attrs.fields(table):
        if field.init:
            # A default that depends on other keys is no plain value. Such a key is set when true.
            is_computed = hasattr(field.default, "takes_self")
            keys[key_name(field.alias)] = field.metadata.get(Key, Key())._replace(
                name=key_name(field.alias),
                default=False if is_computed else field.default,
                is_duration=Seconds in (field.type, *get_args(field.type)),
            )
    return keys


def summarise(table: object) -> dict[str, object]:
    """The keys that `check` lists, with values that JSON can carry."""
    summary: dict[str, object] = {}
    table_class: type = type(table)
    for name, declaration in declared(table_class).items():
        value = getattr(table, name)
        if declaration.listed == "never":
            continue
        if declaration.listed == "if set" and not declaration.is_set(value):
            continue
        if declaration.summary is not None:
            summary[name] = declaration.summary(value)
        elif value is None or (
            isinstance(value, int | str | tuple) and not declaration.is_duration
        ):
            summary[name] = value
        else:
            summary[name] = declaration.words(value)
    return summary


def glob_list(patterns: Sequence[str]) -> str:
    """Globs for a label, quoted where a comma or a space could make one look like two."""
    shown = [printable(glob, 200) for glob in patterns[:_MOST_GLOBS]]
    text = ", ".join(f'"{glob}"' if {",", " "} & set(glob) else glob for glob in shown)
    more = len(patterns) - len(shown)
    return f"{text} and {more:,} more not shown" if more else text
