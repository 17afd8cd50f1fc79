"""Describes what is public in the actlatch that Python imports, and compares two descriptions.

To pin a release, put its `engine` folder on PYTHONPATH and run:

    python tests/releases/surface.py > tests/releases/COMMIT/public.json
"""

import inspect
import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from unittest import mock

import click

import actlatch
import actlatch.browser
import actlatch.testing
from actlatch import Engine, MockAdapter, Policy, Request
from actlatch.cli import main
from actlatch.model.states import Reason
from actlatch.testing import plugin

POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")
REQUIRED = "(required)"
# Programs are given these, and never make them.
NOT_CONSTRUCTED = ("Attempt", "Policy", "State")
PRIVATE_ARGUMENTS = {("Reply", "fault")}
PROTOCOLS = ("__enter__", "__exit__", "__class_getitem__")


def describe():
    """Maps each public thing to the facts about it that a program may rely on."""
    found = {}
    for module in (actlatch, actlatch.testing, actlatch.browser):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            is_class = inspect.isclass(value)
            found |= _class(path, value) if is_class else {path: _function(value)}
    found |= {f"state {state.name}": {"value": state.value} for state in actlatch.State}
    found |= {f"reason {reason.value}": {} for reason in Reason}
    return found | _instances() | _plugin() | _commands()


def _function(function):
    arguments = [
        [one.name, one.kind.name, REQUIRED if one.default is one.empty else _default(one.default)]
        for one in inspect.signature(function).parameters.values()
        if one.name != "self" and (function.__name__, one.name) not in PRIVATE_ARGUMENTS
    ]
    return {"arguments": arguments, "async": inspect.iscoroutinefunction(function)}


def _default(value):
    return repr(value) if isinstance(value, str | bytes | int | float | tuple | None) else "(made)"


def _class(path, cls):
    bases = [base for base in cls.__mro__[1:-1] if _is_public(base)]
    facts = {"bases": [base.__name__ for base in bases]}
    if cls.__name__ not in NOT_CONSTRUCTED and inspect.isfunction(cls.__init__):
        facts |= _function(cls)
    protocols = {f"{path}.{name}": {} for name in PROTOCOLS if hasattr(cls, name)}
    return {path: facts} | protocols | ({} if cls is actlatch.State else _members(path, cls))


def _is_public(cls):
    return cls.__module__ == "builtins" or cls.__name__ in (
        *actlatch.__all__,
        *actlatch.testing.__all__,
    )


def _members(path, thing):
    found = {}
    for name in dir(thing):
        if not name.startswith("_") and not hasattr(Exception, name):
            value = getattr(thing, name)
            is_method = inspect.ismethod(value) or (
                inspect.isclass(thing) and inspect.isfunction(value)
            )
            found[f"{path}.{name}"] = _function(value) if is_method else {}
    return found


def _instances():
    """Attributes that only an instance has, and the records whose classes are private."""
    adapter = MockAdapter()
    policy = Policy.parse('mode = "live"\n[operations.notify]\ntargets = ["*"]')
    with (
        tempfile.TemporaryDirectory() as folder,
        Engine(policy, store=Path(folder, "store"), adapters={"notify": adapter}) as engine,
        actlatch.testing.Receiver() as receiver,
        actlatch.testing.FakeOpenAI() as model,
    ):
        outcome = engine.run(Request("1", "notify", "room"))
        engine.pause()
        things = {
            "actlatch.MockAdapter": adapter,
            "actlatch.NotSent": actlatch.NotSent(),
            "actlatch.Refused": actlatch.Refused(),
            "actlatch.OutcomeError": actlatch.OutcomeError(outcome),
            "actlatch.testing.Receiver": receiver,
            "actlatch.testing.FakeOpenAI": model,
            "mock call": adapter.calls[0],
            "diagram": actlatch.diagram(),
            "evidence": engine.add_evidence("1", "receipt").evidence[0],
            "ledger row": engine.ledger()[0],
            "status": engine.status(),
            "pause": engine.status().pauses[0],
            "pruned": engine.prune(timedelta(days=1)),
        }
        with closing(sqlite3.connect(Path(folder, "store"), isolation_level=None)) as db:
            db.execute("DELETE FROM history")
        things["finding"] = engine.audit()[0]
        found = {f"guard {name}": {} for name in outcome.guards}
        for path, thing in things.items():
            found |= _members(path, thing)
    return found


def _plugin():
    parser = mock.Mock()
    plugin.pytest_addoption(parser)
    found = {}
    for call in parser.getgroup.return_value.addoption.call_args_list:
        found |= {f"pytest {flag}": {"action": call.kwargs.get("action")} for flag in call.args}
    for call in parser.addini.call_args_list:
        found[f"pytest ini {call.args[0]}"] = {k: call.kwargs.get(k) for k in ("type", "default")}
    for name, value in vars(plugin).items():
        if "Fixture" in type(value).__name__ or hasattr(value, "_pytestfixturefunction"):
            found[f"pytest fixture {name}"] = {}
    return found


def _commands():
    with mock.patch.object(click.Group, "main", autospec=True, return_value=0) as started:
        main([])
    group = started.call_args.args[0]
    root = click.Context(group, **group.context_settings)
    found = _command("actlatch", root)
    for name in group.list_commands(root):
        found |= _command(f"actlatch {name}", click.Context(group.get_command(root, name), root))
    return found


def _command(path, context):
    found, arguments, required = {}, [], []
    for one in context.command.get_params(context):
        if isinstance(one, click.Argument):
            kind = "VAR_POSITIONAL" if one.nargs == -1 else "POSITIONAL_ONLY"
            arguments.append([one.name, kind, REQUIRED if one.required else "None"])
            continue
        required += one.opts[:1] if one.required else []
        facts = {"takes_value": not one.is_flag}
        if one.multiple:
            facts["repeats"] = True
        if isinstance(one.default, str | int | float) and not one.is_flag:
            facts["default"] = one.default
        if isinstance(one.type, click.Choice):
            facts["choices"] = list(one.type.choices)
        found |= {f"{path} {flag}": facts for flag in (*one.opts, *one.secondary_opts)}
    return {path: {"arguments": arguments, "required": required}} | found


def breaks(old, new):
    """How `new` could break a program written against `old`. An addition cannot."""
    found = []
    for path, facts in old.items():
        if path not in new:
            found.append(f"{path} is gone")
            continue
        for fact, before in facts.items():
            now = new[path].get(fact)
            if now != before and (now is None or not _still_holds(fact, before, now)):
                found.append(f"{path}: {fact} changed from {before} to {now}")
    return found


def _still_holds(fact, before, now):
    if fact in ("bases", "choices"):
        return set(before) <= set(now)
    if fact == "required":
        return set(now) <= set(before)
    return fact == "arguments" and _takes_the_same_calls(before, now)


def _takes_the_same_calls(before, now):
    unmatched = list(now)
    for place, (name, kind, default) in enumerate(before):
        if kind in VARIADIC:
            matches = [one for one in now if one[1] == kind]
            if kind == "VAR_POSITIONAL":
                matches = [one for one in matches if now.index(one) == place]
        elif kind == "KEYWORD_ONLY":
            matches = [one for one in now if one[:2] in ([name, kind], [name, POSITIONAL[1]])]
        elif kind == "POSITIONAL_ONLY":
            matches = [one for one in now[place : place + 1] if one[1] != "KEYWORD_ONLY"]
        else:
            matches = [one for one in now[place : place + 1] if one[:2] == [name, kind]]
        if not matches or matches[0] not in unmatched or default not in (REQUIRED, matches[0][2]):
            return False
        unmatched.remove(matches[0])
    return all(default != REQUIRED or kind in VARIADIC for _, kind, default in unmatched)


if __name__ == "__main__":
    lines = (f"{json.dumps(path)}: {json.dumps(facts)}" for path, facts in describe().items())
    print("{\n" + ",\n".join(sorted(lines)) + "\n}")
