"""Every small change to a module's logic and data. Prose and annotations are left alone."""

import ast
from collections import Counter
from typing import NamedTuple

from actlatch.model.states import Mode, Reason, State, Verdict

ENUMS = {"S": State, "State": State, "Mode": Mode, "Reason": Reason, "Verdict": Verdict}
OPERATORS = {
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
}
OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}
OPPOSITES |= {"PASSED": "FAILED", "FAILED": "PASSED", "SKIPPED": "PASSED"}


class Mutant(NamedTuple):
    """`name` has no line number, so an edit elsewhere keeps it. `index` is in `ast.walk`'s order.

    `statement` is the line of the statement that holds it, or None outside any function.
    """

    name: str
    module: str
    scope: str
    statement: int | None
    index: int
    replacement: ast.AST

    def apply(self, source):
        tree = ast.parse(source)
        victim, replacement = list(ast.walk(tree))[self.index], self.replacement

        class Swap(ast.NodeTransformer):
            def visit(self, node):
                if node is victim:
                    return ast.copy_location(replacement, node)
                return self.generic_visit(node)

        return ast.fix_missing_locations(Swap().visit(tree))


def mutants(module, source):
    tree, lines, seen = ast.parse(source), source.splitlines(), Counter()
    indexes = {node: index for index, node in enumerate(ast.walk(tree))}
    for parent, scope, statement in _walk(tree, "", None):
        for node, replacement, change in _changes(parent, statement is not None):
            place = ".".join(filter(None, [module.rpartition(".")[2], scope]))
            name = f"{place}: {change} @ {lines[node.lineno - 1].strip()}"
            seen[name] += 1
            name += f" ({seen[name]})" if seen[name] > 1 else ""
            yield Mutant(name, module, scope, statement, indexes[node], replacement)


def is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _walk(node, scope, statement):
    if is_docstring(node) or _is_declaration(node):
        return
    yield node, scope, statement
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        scope = f"{scope}.{node.name}".lstrip(".")
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if not isinstance(child, ast.AST) or field in ("annotation", "returns"):
                continue
            # A decorator here only sizes a cache, and an f-string's own text is prose.
            if field == "decorator_list":
                continue
            if isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant):
                continue
            runs_later = statement is not None or isinstance(node, ast.FunctionDef)
            starts = runs_later and isinstance(child, ast.stmt)
            yield from _walk(child, scope, child.lineno if starts else statement)


def _is_declaration(node):
    """`__slots__` or a type alias."""
    return isinstance(node, ast.Assign) and (
        ast.unparse(node.targets[0]) == "__slots__"
        or ast.unparse(node.value).startswith("Callable[")
    )


def _with(node, **fields):
    return type(node)(**dict(ast.iter_fields(node)) | fields)


def _brief(node):
    text = ast.unparse(node).splitlines()[0]
    return text if len(text) <= 50 else f"{text[:47]}..."


def _changes(node, in_function):
    """Each is the node to replace, what replaces it, and a description."""
    for other in _alternatives(node):
        yield node, other, f"{_brief(node)} -> {_brief(other)}"
    for field in _lists(node):
        parts = getattr(node, field)
        for part in parts:
            rest = [other for other in parts if other is not part]
            alone = isinstance(node, ast.BoolOp) and len(rest) == 1
            yield node, rest[0] if alone else _with(node, **{field: rest}), f"drop {_brief(part)}"
    match node:
        case ast.If() | ast.IfExp():
            for truth in (True, False):
                yield node.test, ast.Constant(truth), "always" if truth else "never"
        case ast.BoolOp():
            other = ast.Or() if isinstance(node.op, ast.And) else ast.And()
            yield node, _with(node, op=other), f"join with {type(other).__name__.lower()}"
        case ast.With():
            yield node, ast.If(ast.Constant(True), node.body, []), "no with"
        case ast.Return(value=ast.Constant(value=None)):
            pass
        case ast.Return(value=value) if value is not None:
            yield node, ast.Return(None), "return nothing"
        case ast.Expr() | ast.Assign() | ast.Raise() | ast.Return() | ast.Continue() if in_function:
            # Not `pass`, since a generator must stay one when its only yield goes.
            yield node, ast.If(ast.Constant(False), [node], []), "delete"


def _lists(node):
    match node:
        case ast.Tuple(ctx=ast.Load()) | ast.Set():
            return ["elts"]
        case ast.BoolOp():
            return ["values"]
        case ast.Call():
            return ["keywords"]
    return []


def _alternatives(node):
    match node:
        case ast.Constant(value=bool(value)):
            return [ast.Constant(not value)]
        case ast.Constant(value=int(value) | float(value)):
            return [ast.Constant(value + 1)]
        case ast.Constant(value=str(value)) if value.isidentifier():
            return [ast.Constant(f"{value}_")]
        case ast.Compare(ops=[operator]):
            return [_with(node, ops=[other()]) for other in OPERATORS[type(operator)]]
        case ast.BinOp():
            return [_with(node, op=other()) for other in OPERATORS.get(type(node.op), [])]
        case ast.UnaryOp(op=ast.Not()):
            return [node.operand]
        case ast.Name(id=name, ctx=ast.Load()) if name in OPPOSITES:
            return [_with(node, id=OPPOSITES[name])]
        case ast.Attribute(value=ast.Name(id=owner)) if owner in ENUMS:
            members = list(ENUMS[owner].__members__)
            return [_with(node, attr=members[members.index(node.attr) - 1])]
    return []
