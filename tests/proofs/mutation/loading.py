"""Put changed source into a process that has already imported and collected everything."""

import ast
import inspect
import sys

from .mutants import is_docstring

TABLE, MACHINE = "actlatch.lifecycle.table", "actlatch.lifecycle.machine"
MODULES = [TABLE, MACHINE, "actlatch.lifecycle.guards", "actlatch.run.steps"]


def load(name, tree):
    """Run `tree` as the module. What others have imported from it changes too."""
    module = sys.modules[name]
    before = dict(vars(module))
    exec(compile(tree, module.__file__, "exec"), vars(module))
    for key, old in before.items():
        new = vars(module)[key]
        if new is old or key.startswith("__"):
            continue
        if inspect.isfunction(old) or inspect.isclass(old):
            _become(old, new)
            vars(module)[key] = old
        else:
            for other in list(sys.modules.values()):
                if getattr(other, "__dict__", {}).get(key, new) is old:
                    setattr(other, key, new)
    if name == TABLE:
        load(MACHINE, inspect.getsource(sys.modules[MACHINE]))


def _become(old, new):
    """In place, since defaults, factories and instances elsewhere hold on to the old one."""
    if inspect.isfunction(old):
        old.__code__, old.__defaults__ = new.__code__, new.__defaults__
    elif isinstance(old, property):
        _become(old.fget, new.fget)
    elif inspect.isclass(old):
        for key, member in vars(old).items():
            if not inspect.isclass(member):
                _become(member, vars(new).get(key))


def with_probes(name, source, reached):
    """The module, with each statement of a function adding `(name, line)` to `reached`."""
    sys.modules[name].__reached__ = reached.add

    class Probe(ast.NodeTransformer):
        def visit(self, node):
            self.generic_visit(node)
            if not isinstance(node, ast.stmt) or is_docstring(node):
                return node
            return [*ast.parse(f"__reached__({(name, node.lineno)})").body, node]

    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            Probe().generic_visit(node)
    return tree


def forget_answers():
    """An answer from a cache would hide the lines that a test depends on."""
    for value in vars(sys.modules[MACHINE]).values():
        if hasattr(value, "cache_clear"):
            value.cache_clear()
