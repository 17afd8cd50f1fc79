"""A file's text in pieces of bounded size, and the error that points at one of its lines."""

import codecs
import io
from collections import deque
from typing import Any, BinaryIO

import webencodings  # type: ignore[import-untyped]

from actlatch.model.errors import RequestError

MAX_ROW_CHARS = 8 * 1024 * 1024
TOO_LONG = f"the row is longer than {MAX_ROW_CHARS:,} characters"
PIECE_CHARS = 64 * 1024
_BLOCK_BYTES = 8192
_MOST_PIECES = MAX_ROW_CHARS // PIECE_CHARS + 1


class LineError(RequestError):
    """A fault at a known line. `read_requests` adds the file's name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class Source:
    """Reads forward only, so that a pipe works as well as a file.

    A byte-order mark states the encoding. `encoding` is for a file without one.
    """

    def __init__(self, stream: BinaryIO, encoding: str) -> None:
        self._stream = stream
        self._encoding = encoding
        self._decoder = _decoder(encoding)
        self._newlines = io.IncrementalNewlineDecoder(self._decoder, translate=True)
        self._block = io.StringIO()
        self._at_end = False
        self._line = 1
        self._ahead: deque[str] = deque()
        piece = self._read().removeprefix("\ufeff")
        while piece.isspace() and piece.endswith("\n"):
            piece = self._read()
        if not piece:
            # A failed export leaves this, and must not pass for a run with nothing to do.
            raise LineError(1, "the file is empty")
        self._ahead.append(piece)
        self.first_line = self._line - piece.count("\n")
        self.first_character = piece.lstrip()[:1]

    def piece(self) -> str:
        """The rest of the current line, or a part of a long one. Empty at the end of the file."""
        return self._ahead.popleft() if self._ahead else self._read()

    def line(self) -> str:
        """The next line, cut off soon after it passes the limit on a row."""
        pieces = [self.piece()]
        while pieces[-1][-1:] not in ("", "\n") and len(pieces) <= _MOST_PIECES:
            pieces.append(self.piece())
        return "".join(pieces)

    def _read(self) -> str:
        piece = self._block.readline(PIECE_CHARS)
        while not (piece.endswith("\n") or len(piece) == PIECE_CHARS or self._at_end):
            self._block = io.StringIO(self._decode_block())
            piece += self._block.readline(PIECE_CHARS - len(piece))
        self._line += piece.endswith("\n")
        return piece

    def _decode_block(self) -> str:
        block = self._stream.read(_BLOCK_BYTES)
        self._at_end = not block
        try:
            return self._newlines.decode(block, final=self._at_end)
        except UnicodeError as error:
            # Decoding runs a block ahead of the lines that were handed out.
            if isinstance(error, UnicodeDecodeError):
                self._line += error.object.count(b"\n", 0, error.start)
        used = getattr(self._decoder, "encoding", None)
        raise LineError(
            self._line,
            f"this is not {used.name if used else self._encoding} text. Save it as CSV or JSON in "
            "UTF-8. If it has no byte-order mark, name its encoding with --encoding, as in cp1252",
        )


def _decoder(encoding: str) -> Any:
    codec = codecs.lookup(encoding)
    # The web has no UTF-32, whose mark starts like that of UTF-16.
    if codec.name.startswith("utf-32"):
        return codec.incrementaldecoder()
    return webencodings.IncrementalDecoder(webencodings.Encoding(encoding, codec), "strict")
