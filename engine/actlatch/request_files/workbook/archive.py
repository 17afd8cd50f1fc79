"""A workbook as a zip archive of XML parts, which is measured before anything is unpacked."""

import copy
from collections.abc import Callable
from typing import NoReturn
from xml.parsers import expat
from zipfile import BadZipFile, ZipFile

MAX_UNPACKED_BYTES = 512 * 1024 * 1024
MAX_PARTS = 10_000
_BLOCK_BYTES = 1024 * 1024

Attributes = dict[str, str]


class WorkbookError(Exception):
    """The rest of a sentence that starts with the file's name."""


def check_size(archive: ZipFile) -> None:
    parts = archive.infolist()
    if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        raise WorkbookError(
            f"is too large: a workbook may unpack to {MAX_UNPACKED_BYTES >> 20} MiB, in "
            f"{MAX_PARTS:,} parts. Save the sheet as CSV, which has no such limit"
        )
    # calamine unpacks a part to its end, whatever size the archive states for it.
    for part in parts:
        longer = copy.copy(part)
        longer.file_size += 1
        size = 0
        with archive.open(longer) as stream:
            while block := stream.read(_BLOCK_BYTES):
                size += len(block)
        if size != part.file_size:
            raise BadZipFile


def parse(
    archive: ZipFile,
    part: str,
    start: Callable[[str, Attributes], None],
    end: Callable[[str], None] | None = None,
    text: Callable[[str], None] | None = None,
) -> None:
    """Stream one part through the handlers. A name keeps its prefix, as calamine reads it."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = text
    parser.EntityDeclHandler = _refuse_entity
    with archive.open(part) as stream:
        parser.ParseFile(stream)


def _refuse_entity(*_declaration: object) -> NoReturn:
    raise expat.ExpatError
