"""Reading the files that a request names, from inside one folder only.

An error counts the attachments and quotes no name, since a name comes from the payload.
"""

import os
import stat
from pathlib import Path, PurePath
from typing import NamedTuple

from actlatch.adapters.smtp.addresses import CONTROL
from actlatch.model.errors import RequestError

MAX_FILES = 100
MAX_BYTES = 25 * 1024 * 1024

# Opening a named pipe must not wait, and a link that was put there after the check must fail.
_FLAGS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)
_OUTSIDE = "leads out of attachments_dir"
_TOO_LARGE = f"brings the attachments to more than {MAX_BYTES // 2**20} MiB"


class Attachment(NamedTuple):
    name: str
    content: bytes


def read_all(folder: Path, names: list[str]) -> list[Attachment]:
    """Each file once, in order. Raises `RequestError`."""
    paths = list(dict.fromkeys(map(PurePath, names)))
    if len(paths) > MAX_FILES:
        raise RequestError(f"an e-mail has at most {MAX_FILES} attachments")
    if paths and not folder.is_dir():
        raise RequestError("options.attachments_dir is not a folder")
    found, room = [], MAX_BYTES
    for n, path in enumerate(paths, 1):
        try:
            content = _read(Path(os.path.realpath(folder)), path, room)
        except (FileNotFoundError, NotADirectoryError):
            raise RequestError(f"attachment {n} is not in attachments_dir") from None
        except OSError as error:
            raise RequestError(f"attachment {n} cannot be read: {error.strerror}") from None
        except ValueError as error:
            raise RequestError(f"attachment {n} {error}") from None
        found.append(Attachment(path.name, content))
        room -= len(content)
    return found


def _read(folder: Path, name: PurePath, room: int) -> bytes:
    if CONTROL.search(str(name)) or "=?" in name.name:
        raise ValueError("has a control character or an encoded word in its name")
    if name.anchor or ".." in name.parts:
        raise ValueError(f"{_OUTSIDE}. Give a name inside it, without .. or a leading /")
    path = Path(os.path.realpath(folder / name))
    if not path.is_relative_to(folder):
        raise ValueError(f"is a link that {_OUTSIDE}")
    if any(part.startswith(".") for part in (*name.parts, *path.relative_to(folder).parts)):
        raise ValueError("is a hidden file, or in a hidden folder")
    with open(path, "rb", opener=lambda place, flags: os.open(place, flags | _FLAGS)) as file:
        before = os.fstat(file.fileno())
        # A folder on the way may have become a link since the check.
        if Path(os.path.realpath(path)) != path or not os.path.samestat(before, path.lstat()):
            raise ValueError("was replaced while it was read")
        if not stat.S_ISREG(before.st_mode):
            raise ValueError("is not an ordinary file")
        if before.st_size > room:
            raise ValueError(_TOO_LARGE)
        content = file.read(before.st_size + 1)
        if (len(content), os.fstat(file.fileno()).st_mtime_ns) != (
            before.st_size,
            before.st_mtime_ns,
        ):
            raise ValueError("changed while it was read")
    if not content:
        raise ValueError("is an empty file")
    return content
