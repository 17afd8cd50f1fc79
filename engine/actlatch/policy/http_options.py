"""The options of the HTTP adapter."""

import attrs


@attrs.frozen(kw_only=True)
class HttpOptions:
    url: str = attrs.field(repr=False)
