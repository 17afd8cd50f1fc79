"""Checking that the amounts in a file mean to the policy what they mean to its author."""

from collections import Counter

from actlatch.model.errors import RequestError
from actlatch.model.payload import pick
from actlatch.policy.amounts import Notation, notation
from actlatch.policy.policy import Policy
from actlatch.request_files.layout import quoted
from actlatch.request_files.spool import Spool

_ADVICE = "Write each amount with a decimal point and no other separator, as in 3000 or 1250.50"


def check_amounts(spool: Spool, policy: Policy) -> list[str]:
    """Raise `RequestError` if a column mixes decimal commas and points. Else return warnings."""
    fields = {name: operation.amount_fields for name, operation in policy.operations.items()}
    if not any(fields.values()):
        return []
    first: dict[tuple[str, Notation], int] = {}
    unclear: Counter[str] = Counter()
    for line, request in spool.with_lines():
        for field in fields.get(request.operation, ()):
            if (form := notation(pick(request.payload, field))) is None:
                continue
            first.setdefault((field, form), line)
            unclear[field] += form is Notation.EITHER
            comma = first.get((field, Notation.COMMA))
            point = first.get((field, Notation.EITHER)) or first.get((field, Notation.POINT))
            if comma and point:
                raise RequestError(
                    f"{spool.name}, line {line}: the amounts in {quoted(field)} mix two forms. The "
                    f"one on line {comma} is written like 1.250,50, and the point in the one on "
                    f"line {point} would be read as a decimal point. {_ADVICE}."
                )
    return [
        f"{spool.name}, line {first[field, Notation.EITHER]}"
        f"{f' and {count - 1:,} more' if count > 1 else ''}: the amount in {quoted(field)} could "
        f"be read two ways. The policy reads one like 3.000 as 3, not as 3000. {_ADVICE}."
        for field, count in unclear.items()
        if count
    ]
