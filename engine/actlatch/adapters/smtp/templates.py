"""The policy's Jinja2 templates, filled in from a request. Its text is only ever a value."""

import codecs
import difflib
import traceback
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.model.text import printable

MAX_FILE_BYTES = 1024 * 1024
MAX_FILLED_CHARS = 8 * 1024 * 1024


class _Missing(jinja2.StrictUndefined):
    @property
    def _undefined_message(self) -> str:
        """Only the name, since Jinja2's own sentence speaks of Python types."""
        return str(self._undefined_name or "")


class _NotANumber(Exception):
    pass


class Template(NamedTuple):
    """`option` is the key that it came from. Its methods raise `RequestError`."""

    option: str
    source: str

    @classmethod
    def read(cls, option: str, path: Path) -> "Template":
        try:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise RequestError(f"options.{option} cannot be read: {error.strerror}") from None
        if len(data) > MAX_FILE_BYTES:
            raise RequestError(f"options.{option} is larger than {MAX_FILE_BYTES // 2**20} MiB")
        is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            return cls(option, data.decode("utf-16" if is_utf_16 else "utf-8-sig"))
        except UnicodeDecodeError:
            raise RequestError(f"options.{option} is not in UTF-8. Save it as that") from None

    def compiled(self) -> jinja2.Template:
        try:
            return _compile(self.source, self.option == "html_file")
        except jinja2.TemplateSyntaxError as error:
            fault = printable(str(error.message), 120).rstrip(".")
            advice = ". A column such as Due On is written due_on" * ("print statement" in fault)
            raise RequestError(
                f"options.{self.option} has a mistake in line {error.lineno}: {fault}{advice}"
            ) from None

    def fill(self, request: Request) -> str:
        template, payload = self.compiled(), request.payload
        values = {"id": request.id, "target": request.target, **payload, "payload": payload}
        pieces, size = [], 0
        try:
            for piece in template.generate(values):
                pieces.append(piece)
                if (size := size + len(piece)) > MAX_FILLED_CHARS:
                    break
            else:
                return "".join(pieces)
        except Exception as error:
            raise RequestError(self._complaint(error, request)) from None
        raise RequestError(f"options.{self.option} gives more than {MAX_FILLED_CHARS:,} characters")

    def _complaint(self, error: Exception, request: Request) -> str:
        """An error's own text may quote the payload, so it is left out."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == "<template>"]
        where = f"options.{self.option}" + (f", in its line {lines[-1]}," if lines else "")
        if isinstance(error, _NotANumber):
            return f"{where} needs a plain number, such as 1250 or 12.50, and the field has none"
        if not isinstance(error, jinja2.UndefinedError):
            return f"{where} fails on this payload with {type(error).__name__}"
        name = error.message
        if not name or name not in self.source:
            return f"{where} needs a field that the payload lacks"
        lack = f"{where} needs the field {printable(name, 80)}, which the payload lacks"
        fields = {_letters(field): field for field in request.payload}
        for near in difflib.get_close_matches(_letters(name), fields, n=1):
            field = printable(fields[near], 80)
            spelling = field if field.isidentifier() else f'payload["{field}"]'
            return f"{lack}. It has {spelling}"
        return lack


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name[:200].casefold()))


@lru_cache(maxsize=64)
def _compile(source: str, is_html: bool) -> jinja2.Template:
    environment = _environment(is_html)
    tree = environment.parse(source)
    if list(meta.find_referenced_templates(tree)):
        kinds = jinja2.nodes.Extends, jinja2.nodes.Include, jinja2.nodes.Import
        line = next(tree.find_all((*kinds, jinja2.nodes.FromImport))).lineno
        raise jinja2.TemplateSyntaxError("a template cannot use another file", line)
    return environment.from_string(source)


@cache
def _environment(is_html: bool) -> jinja2.Environment:
    environment = ImmutableSandboxedEnvironment(
        autoescape=is_html, undefined=_Missing, finalize=_printed, keep_trailing_newline=True
    )
    # An approval is of the filled-in text, so one request must always give the same.
    del environment.filters["random"], environment.globals["lipsum"]
    for name in ("int", "float"):
        environment.filters[name] = _without_zero(environment.filters[name])
    return environment


def _printed(value: Any) -> Any:
    if callable(value) and not isinstance(value, jinja2.Undefined):
        # A missing field such as `range` or `title` finds one of Jinja2's or Python's functions.
        raise jinja2.UndefinedError(getattr(value, "__name__", None))
    return "" if value is None else value


def _without_zero(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja2 reads `12,50` as 0, which would then be an invoice's amount."""

    def strict(value: Any, default: Any = None, *args: Any, **options: Any) -> Any:
        number = convert(value, default, *args, **options)
        if number is None:
            raise _NotANumber
        return number

    return strict
