"""The objects of JSON Lines or of a JSON array, one at a time, each with its first line."""

import json
import re
from collections.abc import Iterator

from actlatch.model.errors import RequestError
from actlatch.model.payload import MAX_DEPTH
from actlatch.request_files.json_values import strict_decoder
from actlatch.request_files.layout import Row
from actlatch.request_files.source import MAX_ROW_CHARS, PIECE_CHARS, TOO_LONG, LineError, Source
from actlatch.request_files.table import Record

# Joined files carry a byte-order mark at each seam.
_CONTENT = re.compile(r"[^\s\ufeff]")
# A token that is cut short is reported at its start. None is longer than an escaped surrogate pair.
_LONGEST_TOKEN = 12


class JsonFile:
    is_json, is_workbook = True, False

    def __init__(self, name: str, source: Source) -> None:
        self.name, self._source = name, source
        self.titles: list[str] = []
        self.warnings: list[str] = []

    def records(self) -> Iterator[Record]:
        return (Record(line, row) for line, row in _rows(self._source))


def _rows(source: Source) -> Iterator[tuple[int, Row]]:
    window = _Window(source)
    if not window.take("["):
        while window.peek():
            yield window.row()
        return
    if not window.take("]"):
        yield window.row()
        while window.take(","):
            if window.peek() == "]":
                raise LineError(window.line, "JSON allows no comma after the last row")
            yield window.row()
        if not window.take("]"):
            raise LineError(window.line, 'the array needs a "," or its closing "]" here')
    if window.peek():
        raise LineError(window.line, "there is more text after the end of the array")


class _Window:
    """The part of the file that is being decoded. It grows only until one row fits."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._decode = strict_decoder().raw_decode
        self._text = ""
        self._at = 0
        self.line = source.first_line

    def peek(self) -> str:
        """The next character that is not a space. Empty at the end of the file."""
        while not (found := _CONTENT.search(self._text, self._at)):
            self._advance(len(self._text))
            if not self._grow():
                return ""
        self._advance(found.start())
        return found[0]

    def take(self, character: str) -> bool:
        present = self.peek() == character
        self._at += present
        return present

    def row(self) -> tuple[int, Row]:
        if self.peek() != "{":
            raise LineError(self.line, 'a JSON object, which starts with "{", must come here')
        while True:
            try:
                row, end = self._decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                near_end = error.pos >= len(self._text) - _LONGEST_TOKEN
                cut_short = near_end or error.msg.startswith("Unterminated")
                cause = f"the row is not valid JSON: {error.msg.removesuffix(' at')}"
                if below := self._text.count("\n", self._at, error.pos):
                    cause += f" (seen on line {self.line + below})"
            except RequestError as error:
                # The first digits of a number can be inexact where the whole of it is not.
                cut_short, cause = self._text[-1] in "0123456789.eE+-", str(error)
            except RecursionError:
                cut_short, cause = False, f"the row is nested more than {MAX_DEPTH} levels deep"
            if cut_short and len(self._text) - self._at > MAX_ROW_CHARS:
                raise LineError(self.line, TOO_LONG)
            if not (cut_short and self._grow()):
                raise LineError(self.line, cause)
        line = self.line
        if end - self._at > MAX_ROW_CHARS:
            raise LineError(line, TOO_LONG)
        self._advance(end)
        return line, row

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _grow(self) -> bool:
        """Doubling keeps the repeated decoding of a long row linear."""
        kept = self._text[self._at :]
        wanted = max(PIECE_CHARS, min(len(kept), MAX_ROW_CHARS - len(kept)))
        pieces = [kept]
        while wanted > 0 and (piece := self._source.piece()):
            pieces.append(piece)
            wanted -= len(piece)
        self._text, self._at = "".join(pieces), 0
        return len(pieces) > 1
