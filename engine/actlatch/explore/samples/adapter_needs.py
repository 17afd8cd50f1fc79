"""What an operation's adapter asks of a request. Nothing here contacts a destination."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from actlatch.model.errors import RequestError
from actlatch.model.request import Request
from actlatch.policy.operation import Operation
from actlatch.policy.options import read_options
from actlatch.run import bindings
from actlatch.run.bindings import Method


class AdapterFacts(NamedTuple):
    """The only parts of a real adapter that a sample meets. `targets` only reads the request."""

    targets: Method | None
    carries_key: bool


def facts_of(adapter: object) -> AdapterFacts:
    carries_key = getattr(adapter, "carries_key", True) is True
    return AdapterFacts(getattr(adapter, "targets", None), carries_key)


def bundled_facts(operation: Operation) -> AdapterFacts:
    """Of the adapter that the policy names."""
    facts = facts_of(bindings.bundled(operation))
    if facts.targets and operation.adapter == "smtp":
        return facts._replace(targets=partial(_mail_targets, operation, facts.targets))
    return facts


def _mail_targets(operation: Operation, targets: Method, request: Request) -> list[str]:
    """The templates must fill. Attachments are not opened, since they differ between machines."""
    from actlatch.adapters.smtp.letter import templates

    for template in templates(read_options(operation), operation.folder):
        template.fill(request)
    return list(targets(request))


def needed_fields(operation: Operation) -> list[str]:
    """The payload's fields that the policy's templates read."""
    fields = [field for step in operation.requires for field in step.payload_fields]
    if operation.adapter == "http":
        placeholders = read_options(operation).placeholders
        fields += [each.field for each in placeholders if each.field and not each.optional]
    elif operation.adapter == "mcp":
        from actlatch.adapters.mcp.template import names

        templates = read_options(operation).templates.values()
        fields += [name for template in templates for name in names(template)]
    elif operation.adapter == "smtp":
        # A template that cannot be read then refuses every sample, and says why.
        with suppress(RequestError):
            fields += sorted(_mail_fields(operation))
    return list(dict.fromkeys(fields))


def _mail_fields(operation: Operation) -> Iterator[str]:
    from jinja2 import meta, nodes

    from actlatch.adapters.smtp.letter import templates

    for template in templates(read_options(operation), operation.folder):
        tree = template.compiled().environment.parse(template.source)
        yield from meta.find_undeclared_variables(tree) - {"id", "target", "payload"}
        for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
            match node:
                case nodes.Getattr(node=nodes.Name(name="payload"), attr=name):
                    yield name
                case nodes.Getitem(node=nodes.Name(name="payload"), arg=nodes.Const(value=name)):
                    yield str(name)


def known_targets(name: str, operation: Operation) -> list[str]:
    """Targets that the options name, and that no guess from a glob would find."""
    if operation.adapter == "matrix":
        return list(read_options(operation).rooms)
    if operation.adapter == "mcp" and read_options(operation).target is None:
        return [name]
    return []
