"""The console and its API, as an ASGI app. Only `app` is public."""

from importlib.util import find_spec as _find_spec

if not (_find_spec("starlette") and _find_spec("prometheus_client")):
    raise ModuleNotFoundError(
        "The console needs starlette and prometheus-client. "
        "Install actlatch with the extra [console].",
        name=__name__,
    )

from actlatch.console.application import app

__all__ = ["app"]
