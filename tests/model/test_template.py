"""The tokenizer of templates. Its oracle is the parser behind `str.format`."""

import itertools
import string

from actlatch.model.template import split_format


def flat(parse, template):
    try:
        return [part for text, field in parse(template) for part in (*text, field) if part]
    except ValueError:
        return "refused"


def by_python(template):
    for text, name, spec, conversion in string.Formatter().parse(template):
        # Every user of the tokenizer refuses a conversion, whatever its character.
        if conversion in ("{", "}"):
            raise ValueError
        yield text, None if name is None else (name, conversion or "", spec)


def test_every_short_format_template_is_split_as_python_splits_it():
    for size in range(6):
        for letters in itertools.product("{}[]:!a", repeat=size):
            for template in ("".join(letters), f"{{{''.join(letters)}}}"):
                assert flat(split_format, template) == flat(by_python, template), template
