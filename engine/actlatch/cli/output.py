"""Everything that a command prints goes through here, so that users' text stays text.

rich decides on colour and measures cells, but is never given text to parse, wrap or crop: an id or
a command must survive being copied from the screen. The hook loads this file for every tool call,
so a function imports what only it needs.
"""

import io
import json
import os
import re
import select
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from actlatch.model.errors import ActlatchError
from actlatch.model.states import State
from actlatch.model.text import printable

_ROWS_THAT_SET_WIDTHS = 500
_WIDEST_PADDING = 48
# Where a spreadsheet would see a formula begin. In many countries it also splits cells at ";".
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])')
_STATE_STYLES = {
    State.CONFIRMED: "green",
    State.PREVIEWED: "cyan",
    State.UNKNOWN: "bold magenta",
    State.FAILED: "red",
    State.DENIED: "red",
}


class Closed(Exception):
    """Nobody reads standard output any more."""


class Styled(NamedTuple):
    text: str
    style: str


Part = str | Styled


def state(value: State) -> Styled:
    return Styled(value, _STATE_STYLES.get(value, "yellow"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def say(*parts: Part, err: bool = False) -> None:
    """Print one line. Control characters are spelt out, a line break included."""
    stream = sys.stderr if err else sys.stdout
    if stream is not None:
        line = "".join(
            printable(part) if isinstance(part, str) else _painter(stream)(part) for part in parts
        )
        encoding = stream.encoding or "utf-8"
        write(f"{line}\n".encode(encoding, "backslashreplace"), err=err)


def complain(message: str) -> None:
    for line in message.split("\n"):
        say(line, err=True)


def warn(message: str) -> None:
    say(Styled("Warning: ", "yellow"), message, err=True)


def emit(record: object) -> None:
    """Print an attrs record or a mapping as one line of JSON, in ASCII."""
    from actlatch.model.json_forms import record_json

    write(f"{record_json(record)}\n".encode())


def csv_row(cells: Iterable[object]) -> None:
    """Print one row in UTF-8. An apostrophe keeps a cell from being read as a formula."""
    import csv

    from actlatch.model.json_forms import jsonable

    texts = (jsonable(cell) if isinstance(cell, datetime) else cell for cell in cells)
    csv.writer(line := io.StringIO()).writerow(
        "" if text is None else _FORMULA.sub("'", printable(str(text))) for text in texts
    )
    write(line.getvalue().encode())


def as_json(value: object) -> str:
    from actlatch.model.json_forms import jsonable

    return json.dumps(value, default=jsonable, ensure_ascii=False)


def table(header: Sequence[str] | None, rows: Iterable[Sequence[Part]], indent: str = "") -> int:
    """Print rows as they come, and return how many. A long cell pushes the rest to the right."""
    from rich.cells import cell_len

    def width(cell: Part) -> int:
        return cell_len(printable(cell if isinstance(cell, str) else cell.text))

    rest = iter(rows)
    first = list(islice(rest, _ROWS_THAT_SET_WIDTHS))
    if not first:
        return 0
    titles = [[Styled(title, "bold") for title in header]] if header else []
    widths = [
        min(max(map(width, column)), _WIDEST_PADDING)
        for column in zip(*titles, *first, strict=True)
    ]
    printed = 0
    for row in chain(titles, first, rest):
        parts: list[Part] = [indent]
        for cell, room in zip(row, widths, strict=True):
            parts += [cell, " " * (max(room - width(cell), 0) + 2)]
        while parts and isinstance(parts[-1], str) and not parts[-1].strip(" "):
            parts.pop()
        say(*parts)
        printed += 1
    return printed - len(titles)


def write(data: bytes, *, err: bool = False) -> None:
    """Write and flush. Raises `Closed`, or `ActlatchError` for a fault such as a full disk."""
    stream = sys.stderr if err else sys.stdout
    if stream is None:
        return
    try:
        stream.buffer.write(data)
        stream.buffer.flush()
    except OSError as error:
        # What is left in the buffer would fail again, and noisily, when Python exits.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if err:
            return
        if isinstance(error, BrokenPipeError):
            raise Closed from None
        raise ActlatchError(f"Cannot write to standard output: {error.strerror}.") from None


def require_reader() -> None:
    """Raise `Closed` if the next write would, so that nothing is sent with no one to see it."""
    if sys.stdout is None:
        raise Closed
    if hasattr(select, "poll"):
        # A stream in memory has no descriptor, and no reader to lose.
        with suppress(OSError):
            watch = select.poll()
            watch.register(sys.stdout.fileno(), 0)
            if any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0)):
                raise Closed


@lru_cache(maxsize=2)
def _painter(stream: TextIO) -> Callable[[Styled], str]:
    from rich.color import ColorSystem
    from rich.console import Console
    from rich.style import Style

    console = Console(file=stream)
    plain = console.no_color or console.color_system is None or console.legacy_windows
    colours = None if plain else ColorSystem.STANDARD
    return lambda part: Style.parse(part.style).render(printable(part.text), color_system=colours)
