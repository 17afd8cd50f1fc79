"""The templates in an MCP tool's options, whose braces hold an argument's name and nothing else."""

from actlatch.model.template import split_format


def pieces(template: str) -> list[tuple[str, str | None]]:
    """Each run of plain text, and the argument named after it. Raises `ValueError`."""
    parsed = list(split_format(template))
    for _, field in parsed:
        if field is not None and (not field.name.strip() or field.conversion or field.format):
            raise ValueError("Braces hold a name alone.")
    return [(text, None if field is None else field.name.strip()) for text, field in parsed]


def names(template: str) -> list[str]:
    return [name for _, name in pieces(template) if name is not None]
