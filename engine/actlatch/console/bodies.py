"""Reading a request's body, up to a limit."""

from starlette.requests import ClientDisconnect, Request

from actlatch.console.endpoints import HttpError


async def read_body(request: Request, most_bytes: int) -> bytes:
    too_large = HttpError(413, f"The body is longer than {most_bytes:,} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and float(declared) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > most_bytes:
                raise too_large
    except ClientDisconnect:
        raise HttpError(400, "The connection closed before the whole body had come.") from None
    return bytes(body)
