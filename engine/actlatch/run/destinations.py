"""Where an operation's requests go, so that an approval for one place is not used for another."""

from actlatch.adapters import registry
from actlatch.model.payload import canonical
from actlatch.policy.operation import Operation
from actlatch.policy.variables import expand


def destination(operation: Operation | None, resolved: bool) -> bytes:
    """The place that the policy's adapter sends to, without credentials. Its digest is stored.

    None is for code that the program supplies. `resolved` fills variables in, and so may raise
    `UnsetVariable`.
    """
    if operation is None:
        return b""
    place = registry.find(operation.adapter).destination(operation, expand if resolved else str)
    return canonical([operation.adapter, place])
