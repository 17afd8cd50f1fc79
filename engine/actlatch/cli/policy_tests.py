"""What the commands `explore` and `drill` share: reading samples, and writing a file."""

from contextlib import suppress
from pathlib import Path

import click

from actlatch.model.errors import ActlatchError, PolicyError, RequestError
from actlatch.model.request import Request
from actlatch.model.text import printable
from actlatch.policy.policy import Policy, store_path
from actlatch.request_files import read_requests

sample = click.option("--sample", metavar="FILE", help="A request file to take the samples from.")


def read_samples(file: str | None) -> list[Request]:
    samples = [] if file is None else list(read_requests(file))
    if file is not None and not samples:
        raise RequestError(f"{printable(file)} holds no request.")
    return samples


def refuse_to_overwrite(file: str, policy: Policy, store: str | None, sample: str | None) -> None:
    stores: list[str | Path] = [store] if store else []
    with suppress(PolicyError):
        stores.append(store_path(policy))
    kept = [("the policy", policy.path), ("the sample", sample)]
    kept += [("the store", f"{path}{end}") for path in stores for end in ("", "-wal", "-shm")]
    for what, path in kept:
        with suppress(OSError):
            if path and (Path(file).resolve() == Path(path).resolve() or Path(file).samefile(path)):
                raise click.UsageError(f"-o names {what}. Write to another file.")


def write(file: str, text: str) -> None:
    try:
        Path(file).write_bytes(text.encode())
    except OSError as error:
        raise ActlatchError(f"Cannot write {printable(file)}: {error.strerror}.") from None
