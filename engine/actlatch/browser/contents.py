"""What a request holds, as JSON data for a capture. No header is in it, and secrets are masked."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.parser import BytesHeaderParser
from email.policy import HTTP
from typing import Any
from urllib.parse import quote, quote_plus

from actlatch.browser.message import Message, split_pairs

MASK = "(masked)"

# A shorter secret is masked only as a whole value, since it occurs in other text by chance.
_SHORTEST_PART = 4
# A shorter cookie is a setting, such as a language, and a field may well have the same value.
_SHORTEST_COOKIE = 8
_SECRET_NAME = re.compile(
    r"passw|pass ?(phrase|code)|pwd|token|[cx]srf|cookie|api ?key|sess(ion)? ?id|card ?number"
    r"|\b(pass|secret|authorization|otp|pin|cv[cv])\b"
)


class Masks:
    """Hides a value under a name like a secret's, and each known secret wherever it occurs."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._whole = {form for text in secrets for form in _tidied(text) if form}
        parts = {
            spelling
            for text in self._whole
            if len(text) >= _SHORTEST_PART
            for spelling in _spellings(text)
        }
        self._parts = sorted(parts, key=len, reverse=True)

    def text(self, text: str) -> str:
        if text in self._whole:
            return MASK
        for part in self._parts:
            text = text.replace(part, MASK)
        return text

    def field(self, name: str, value: Any) -> Any:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^a-zA-Z]+", " ", name).lower()
        return MASK if _SECRET_NAME.search(words) else self.data(value)

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.field(key, each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.data(each) for each in value]
        if not isinstance(value, str):
            return MASK if json.dumps(value) in self._whole else value
        # A field may carry a whole form as JSON.
        if value.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                inner = json.loads(value)
                if (masked := self.data(inner)) != inner:
                    return json.dumps(masked, ensure_ascii=False)
        return self.text(value)

    def pairs(self, pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
        return [{"name": self.text(name), "value": self.field(name, text)} for name, text in pairs]


def cookies_of(message: Message) -> list[str]:
    """Its cookies and its bearer token, which a page may copy into a field."""
    values = [part.partition("=")[2].strip() for part in message.header("cookie").split(";")]
    values.append(message.header("authorization").rpartition(" ")[2])
    return [value for value in values if len(value) >= _SHORTEST_COOKIE]


def contents(message: Message, masks: Masks) -> dict[str, Any]:
    """`query`, and the body as `json`, as `fields` and `files`, or else as a hash in `body`."""
    return {"query": masks.pairs(split_pairs(message.query)), **_body(message, masks)}


def _body(message: Message, masks: Masks) -> dict[str, Any]:
    kind = message.header("content-type")
    if not message.body:
        return {}
    with suppress(ValueError, RecursionError):
        return {"json": masks.data(json.loads(message.body))}
    with suppress(ValueError, RecursionError):
        if kind.lower().startswith("application/x-www-form-urlencoded"):
            return {"fields": masks.pairs(split_pairs(_text(message.body)))}
        if kind.lower().startswith("multipart/form-data"):
            return _multipart(kind, message.body, masks)
    return {"body": {"type": kind, **_digest(message.body)}}


def _multipart(kind: str, body: bytes, masks: Masks) -> dict[str, Any]:
    fields, files = [], []
    for name, filename, content in _parts(kind, body):
        if filename is None:
            fields.append((name, _text(content)))
        elif filename or content:
            names = {"name": masks.text(name), "filename": masks.text(filename)}
            files.append(names | _digest(content))
    return {"fields": masks.pairs(fields), "files": files}


def _parts(kind: str, body: bytes) -> Iterator[tuple[str, str | None, bytes]]:
    """Cut here, since the email parser would take an uploaded e-mail apart and lose its bytes."""
    read = BytesHeaderParser(policy=HTTP).parsebytes
    boundary = read(f"Content-Type: {kind}".encode("latin-1")).get_boundary("")
    _, *parts, end = (b"\r\n" + body).split(b"\r\n--" + boundary.encode())
    if not (boundary and end.startswith(b"--")):
        raise ValueError("The body does not end as its type says.")
    for part in parts:
        head, _, content = part.partition(b"\r\n\r\n")
        headers = read(head.lstrip())
        name = headers.get_param("name", "", header="content-disposition")
        yield str(name), headers.get_filename(), content


def _digest(content: bytes) -> dict[str, Any]:
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _tidied(text: str) -> Iterator[str]:
    """As it was typed, and as a page tidies it: trimmed, and a number without its gaps."""
    yield from (text, text.strip())
    if (digits := re.sub(r"[\s-]", "", text)).isdecimal():
        yield digits


def _spellings(text: str) -> Iterator[str]:
    """As it is, in a URL, in JSON, and as `message` reads it from a page in a Western encoding."""
    yield from (text, quote(text, safe="", errors="replace"), quote_plus(text, errors="replace"))
    yield from (json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1])
    yield _text(text.encode("cp1252", errors="xmlcharrefreplace"))
