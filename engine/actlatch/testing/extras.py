"""The packages that only the `testing` extra brings."""

from importlib.util import find_spec


def require(module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f'{purpose} needs {module}. In a clone of actlatch, run: pip install ".[testing]"',
            name=module,
        )
