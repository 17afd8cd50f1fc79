"""Values as the decision table spells them. Whatever a user wrote goes through `code`."""

import re
from decimal import Decimal

from actlatch.model.text import printable


def code(text: object) -> str:
    """A Markdown code span, which also stays inside a table's cell."""
    shown = printable(str(text)).replace("|", "\\|")
    ticks = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    pad = " " * ("`" in shown)
    return f"{ticks}{pad}{shown}{pad}{ticks}"


def number(value: Decimal | int) -> str:
    return f"{Decimal(value):,f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def span(seconds: float) -> str:
    """Exact, so that the two sides of a boundary never read the same: `23h 59m 59s`."""
    rest, parts = Decimal(f"{seconds:.6f}"), []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        whole, rest = divmod(rest, size)
        parts += [f"{whole}{unit}"] if whole else []
    return " ".join(parts + ([f"{rest.normalize():f}s"] if rest or not parts else []))
