"""`run --preview`: a file for each request that a live run would send.

The folder keeps a list of the previews in it, each with a digest. Only a file that matches the list
is ever deleted, and none is overwritten.
"""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from actlatch.adapters import registry
from actlatch.adapters.spec import Preview
from actlatch.cli import output
from actlatch.model.errors import ActlatchError, RequestError
from actlatch.model.outcome import Outcome
from actlatch.model.request import Request
from actlatch.model.states import State
from actlatch.model.text import printable
from actlatch.run.setting import Setting

_LIST = ".actlatch-previews"
_NAME_BYTES = 120
_NAME = re.compile(r"\w[\w-]*(?:\.\w+)*")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class PreviewFolder:
    """Making one clears earlier previews, so that none outlasts a file that is then refused."""

    def __init__(self, path: str) -> None:
        self.name, self._path = printable(path), Path(path)
        self._list = self._path / _LIST
        if not path:
            raise ActlatchError("--preview needs the name of a folder.")
        with self._naming_errors():
            self._path.mkdir(parents=True, exist_ok=True)
            edited = self._clear() if self._list.exists() else []
            self._list.unlink(missing_ok=True)
            self._list.write_text("".join(edited), encoding="utf-8")
        if edited:
            first = edited[0].split()[1]
            output.warn(
                f"{self.name} keeps {output.counted(len(edited), 'earlier preview')} that changed "
                f"since, such as {first}. Such a file is not part of this preview."
            )

    def write(self, id: str, key: str, preview: Preview) -> None:
        encoding = sys.getfilesystemencoding()
        spelt = id.encode(encoding, "replace").decode(encoding)
        stem = re.sub(r"\W+", "-", spelt).encode()[:_NAME_BYTES].decode(errors="ignore").strip("-")
        stem = f"_{stem}" if not stem or _WINDOWS_DEVICE.fullmatch(stem) else stem
        suffix = ".".join(re.findall(r"\w+", preview.suffix)) or "txt"
        endings = chain(("", f"-{key[:8]}"), (f"-{key[:8]}-{number}" for number in count(2)))
        with self._naming_errors():
            for ending in endings:
                name = f"{stem}{ending}.{suffix}"
                try:
                    file = (self._path / name).open("xb")
                except FileExistsError:
                    continue
                with file, self._list.open("a", encoding="utf-8") as listed:
                    listed.write(f"{_digest(preview.content)} {name}\n")
                    listed.flush()
                    file.write(preview.content)
                return

    def _clear(self) -> list[str]:
        """Returns the lines of the files that stay."""
        edited = []
        for line in self._list.read_text(encoding="utf-8", errors="replace").splitlines():
            digest, _, name = line.partition(" ")
            path = self._path / name
            if _NAME.fullmatch(name) and path.is_file():
                content = path.read_bytes()
                # A run that was killed may leave an empty one.
                if not content or _digest(content) == digest:
                    path.unlink()
                else:
                    edited.append(f"{line}\n")
        return edited

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ActlatchError(
                f"--preview {self.name} cannot be written as a folder: {error.strerror}."
            ) from None


class Previews:
    def __init__(self, folder: PreviewFolder, setting: Setting) -> None:
        self._folder, self._setting = folder, setting
        self._written: set[str] = set()
        self._others = 0

    def add(self, request: Request, outcome: Outcome[Any] | None) -> None:
        if request.id in self._written:
            return
        # A held row is yet to be sent, and whoever approves it will want to read it.
        if outcome is None or outcome.state not in (State.PREVIEWED, State.HELD):
            self._others += 1
            return
        operation = self._setting.policy.operations[request.operation]
        key = self._setting.attempt_key(request.id)
        try:
            preview = registry.find(operation.adapter).preview(operation, request, key)
        except RequestError as error:
            output.warn(f"{request.id} has no preview: {str(error).removesuffix('.')}.")
            return
        self._folder.write(request.id, key, preview or _as_json(request, key))
        self._written.add(request.id)

    def finish(self) -> list[str]:
        text = f"Wrote {output.counted(len(self._written), 'preview')} to {self._folder.name}."
        if self._others:
            text += (
                f" There is none for {output.counted(self._others, 'row')} with nothing to send."
            )
        return [text]


def _as_json(request: Request, key: str) -> Preview:
    fields = {"id": request.id, "operation": request.operation, "target": request.target}
    text = json.dumps(
        {**fields, "key": key, "payload": request.payload}, ensure_ascii=False, indent=2
    )
    return Preview(".json", f"{text}\n".encode(errors="backslashreplace"))
