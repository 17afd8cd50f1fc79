"""Fields typed in the manner of curl or HTTPie, which `--field` takes as they stand."""

import os
import re
from collections.abc import Iterator, Mapping

from actlatch.model.text import printable

# Not a mention, such as "@channel" or "@{Name} is due".
_FILE = re.compile(r"@(?:-|[^\s:]*/\S+|[^\s:]+\.[A-Za-z]\w{0,4}|[A-Za-z]:\\.+)")
_NESTED = re.compile(r"\w\.\w|\[\w*\]")


def field_warnings(fields: Mapping[str, str]) -> Iterator[str]:
    for name, value in fields.items():
        option = f"--field {printable(name, 60)}"
        if _FILE.fullmatch(value) or (value.startswith("@") and os.path.isfile(value[1:])):  # noqa: PTH113
            yield (
                f"{option} sends the @ and the name after it as text, and reads no file. Put the "
                "text in the policy: in template, or for mail in text_file."
            )
        if name.endswith(":"):
            yield (
                f"{option}= makes a field whose name ends in a colon, and changes no type. For a "
                'number, use template in the policy, as in "{payload.amount:int}".'
            )
        if _NESTED.search(name):
            yield (
                f"{option} makes one field of that very name, and nests nothing. For a nested "
                "body, use template in the policy."
            )
