"""Read a formula's text into a sympy expression.

sympy's own parsers call `eval`. This one walks Python's syntax tree and builds only what is listed
here, so no text is ever run.
"""

import ast
import math
import operator
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import reduce
from typing import Any, NamedTuple, NoReturn
from unicodedata import normalize

import numpy as np
import sympy as sp
from scipy import special, stats

from graphirl.errors import ModelError

_LONGEST, _DEEPEST = 10_000, 60  # characters, and levels of nesting
_EXACT_POWER = 64  # larger whole exponents become floats, or sympy would expand huge numbers

# What each function of one argument computes, by the name of its sympy class.
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "log1p", "expm1", "floor", "sign")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "log10", "log2")},
    **{name: getattr(special, name) for name in ("expit", "logit", "erf", "erfc", "ndtr", "ndtri")},
    "gamma": special.gamma,
    "ceiling": np.ceil,
    "Abs": np.abs,
}
_COUNTS = {"where": 3, "clip": 3, "hypot": 2, "sqrt": 1} | dict.fromkeys(FUNCTIONS, 1)  # arguments
_SPELLINGS = {"abs": "Abs", "ceil": "ceiling", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_SEVERAL = {"min": sp.Min, "max": sp.Max, "minimum": sp.Min, "maximum": sp.Max}
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_COMPARISONS = {
    **{ast.Lt: sp.Lt, ast.LtE: sp.Le, ast.Gt: sp.Gt, ast.GtE: sp.Ge},
    **{ast.Eq: sp.Eq, ast.NotEq: sp.Ne, ast.In: sp.Eq, ast.NotIn: sp.Ne},
}
_LOGIC = {ast.And: sp.And, ast.Or: sp.Or, ast.BitAnd: sp.And, ast.BitOr: sp.Or}


class Label(sp.Symbol):
    """A state's name, which prints in quotes."""

    @property
    def text(self) -> str:
        return self.name[1:-1]


class Call(NamedTuple):
    """A scipy.stats distribution, and its arguments in their order by position."""

    name: str
    arguments: tuple[Any, ...]

    def to_sympy(self) -> Any:
        return sp.Function(self.name)(*self.arguments)


def parse_value(text: str) -> Any:
    reader = _Reader(text)
    return reader.read(reader.tree)


def parse_distribution(text: str, is_discrete: bool, *, may_be_number: bool = False) -> Call:
    """With `may_be_number`, a formula that names no distribution is one that is certain."""
    reader = _Reader(text)
    tree, kind = reader.tree, stats.rv_discrete if is_discrete else stats.rv_continuous
    name = tree.func.id if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else ""
    if not (isinstance(tree, ast.Call) and isinstance(family := vars(stats).get(name), kind)):
        if may_be_number:
            number = reader.number(tree)
            return Call("randint", (number, number + 1))
        example = "discrete" if is_discrete else "continuous"
        example += (
            f" scipy.stats distribution, as in {'poisson(x)' if is_discrete else 'norm(x, 1)'}"
        )
        reader.refuse(tree, f"expected a {example}. {_advice(tree, name, kind)}")
    shapes = family.shapes.split(", ") if family.shapes else []
    names = [*shapes, "loc", *["scale"] * (not is_discrete)]
    given = dict(zip(names, tree.args, strict=False))
    fits = len(tree.args) <= len(names)
    for keyword in tree.keywords:
        fits = fits and keyword.arg in names and keyword.arg not in given
        given[str(keyword.arg)] = keyword.value
    if not fits or set(shapes) - set(given):
        reader.refuse(tree, f"{name} takes ({', '.join(names)})")
    values = {"loc": sp.S.Zero, "scale": sp.S.One} | {n: reader.number(a) for n, a in given.items()}
    return Call(name, tuple(values[n] for n in names))


def _advice(tree: ast.expr, name: str, kind: type) -> str:
    """What to write in place of a formula that names no distribution of this kind."""
    if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Attribute):
        return f"Write it by its name alone, as in {tree.func.attr}(...)"
    if isinstance(vars(stats).get(name), stats.rv_discrete):
        return f"{name} belongs in bn.Discrete"
    if isinstance(vars(stats).get(name), stats.rv_continuous):
        return f"{name} belongs in bn.Continuous"
    if name and name not in {*_COUNTS, *_SEVERAL, *_SPELLINGS}:
        families = [known for known, family in vars(stats).items() if isinstance(family, kind)]
        near = get_close_matches(name.lower(), families)
        return f"SciPy has no {name}" + (f"; it has {', '.join(near)}" if near else "")
    return "A value with no noise is a bn.Deterministic"


def is_condition(expression: Any) -> bool:
    return not isinstance(expression, sp.Expr)


class _Reader:
    def __init__(self, text: str) -> None:
        if len(text) > _LONGEST:
            raise ModelError(f"a formula has at most {_LONGEST:,} characters, not {len(text):,}")
        self._text = " ".join(text.split("\n")).strip()
        self._quoted: dict[str, str] = {}
        self._code = re.sub(r"""'[^']*'|"[^"]*"|`([^`]+)`""", self._stand_in, self._text)
        self._depth = 0
        try:
            self.tree = ast.parse(self._code, mode="eval").body
        except SyntaxError as error:
            advice = "Put a name that is not a plain word in `backticks`"
            self._refuse_at((error.offset or len(self._text) + 1) - 1, f"{error.msg}. {advice}")
        except (ValueError, RecursionError, MemoryError):
            self._refuse_at(0, "it is too long a chain to read")

    def _stand_in(self, match: re.Match[str]) -> str:
        """Replace a name in backticks by a word of the same length, which keeps the columns."""
        if match[1] is None:
            return match[0]
        word = f"ǃ{len(self._quoted):x}".ljust(len(match[0]), "_")
        self._quoted[word] = match[1]
        return word

    def refuse(self, node: ast.expr, why: str) -> NoReturn:
        self._refuse_at(len(self._code.encode()[: node.col_offset].decode()), why)

    def _refuse_at(self, column: int, why: str) -> NoReturn:
        start = max(column - 50, 0)
        shown = f"{self._text[start : start + 90]}\n    {' ' * (column - start)}^"
        raise ModelError(f"in the formula, at character {column + 1}: {why}\n    {shown}") from None

    def number(self, node: ast.expr) -> Any:
        value = self.read(node)
        if value.has(Label) and (isinstance(value, Label) or _is_label_valued(value)):
            self.refuse(node, "expected a number; text can only be compared or chosen")
        return _as_number(value)

    def condition(self, node: ast.expr) -> Any:
        value = self.read(node)
        return value if is_condition(value) else sp.Ne(self.number(node), 0, evaluate=False)

    def read(self, node: ast.expr) -> Any:
        self._depth += 1
        if self._depth > _DEEPEST:
            self.refuse(node, f"it is nested over {_DEEPEST} deep")
        value = self._build(node)
        self._depth -= 1
        if not is_condition(value) and value.is_number and not isinstance(value, sp.Number):
            value = value.evalf(17)
        if isinstance(node, ast.BinOp | ast.Call) and _is_out_of_range(value):
            self.refuse(node, "this has no finite, real value")
        return value

    def _build(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=bool(flag)):
                return sp.true if flag else sp.false
            case ast.Constant(value=int(number) | float(number)) if abs(number) < 1.7e308:
                return sp.Integer(number) if isinstance(number, int) else sp.Float(number)
            case ast.Constant(value=str(text)):
                return Label(f"'{text}'")
            case ast.Name(id=name):
                return sp.Symbol(normalize("NFKC", self._quoted.get(name, name)), real=True)
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return sp.Not(self.condition(operand), evaluate=False)
            case ast.UnaryOp(op=sign, operand=operand):
                return self.number(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BoolOp(op=word, values=parts):
                return self._logic(type(word), parts)
            case ast.BinOp():
                return self._operation(node)
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp(test=test, body=body, orelse=other):
                return self._choice(node, [(body, self.condition(test)), (other, sp.true)])
            case ast.Subscript(value=ast.Dict(keys=keys, values=values), slice=key) if all(keys):
                tests = [self._compare(sp.Eq, key, state) for state in keys if state]
                return self._choice(node, list(zip(values, tests, strict=True)))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(node, name, node.args)
            case ast.Call(func=ast.Attribute(attr=name)):
                self.refuse(node, f"write a function by its name alone, as in {name}(x)")
        self.refuse(node, "a formula cannot hold this")

    def _operation(self, node: ast.BinOp) -> Any:
        kind = type(node.op)
        if kind in _LOGIC:
            return self._logic(kind, [node.left, node.right])
        if kind in _ARITHMETIC:
            chain: list[ast.BinOp] = [node]  # a long sum is not a deep one
            while isinstance(left := chain[-1].left, ast.BinOp) and type(left.op) in _ARITHMETIC:
                chain.append(left)
            return reduce(
                lambda total, link: _ARITHMETIC[type(link.op)](total, self.number(link.right)),
                reversed(chain),
                self.number(chain[-1].left),
            )
        left, right = self.number(node.left), self.number(node.right)
        if kind is ast.Pow:
            is_large = right.is_Number and abs(right) > _EXACT_POWER
            return left ** (sp.Float(right) if is_large else right)
        if kind not in (ast.Div, ast.FloorDiv, ast.Mod):
            self.refuse(node.right, "use +, -, *, /, //, % or, for a power, **")
        if right.is_zero:
            self.refuse(node.right, "this divides by zero")
        if kind is ast.Div:
            return left / right
        whole = sp.floor(left / right)
        return whole if kind is ast.FloorDiv else left - right * whole

    def _logic(self, kind: Any, parts: list[ast.expr]) -> Any:
        tests = [self.condition(part) for part in parts]
        for part, test in zip(parts, tests, strict=True):
            if isinstance(part, ast.Constant | ast.UnaryOp) and _is_bare_number(test):
                self.refuse(part, "a number is no condition; for either of two, write x in (1, 2)")
        return _LOGIC[kind](*tests)

    def _is_bracketed(self, node: ast.expr) -> bool:
        code = self._code.encode()  # columns count bytes
        before, after = code[: node.col_offset], code[node.end_col_offset :]
        return before.rstrip().endswith(b"(") and after.lstrip().startswith(b")")

    def _comparison(self, node: ast.Compare) -> Any:
        for side in (node.left, *node.comparators):
            is_logic = isinstance(getattr(side, "op", None), ast.BitAnd | ast.BitOr | ast.Invert)
            if is_logic and not self._is_bracketed(side):
                self.refuse(
                    side,
                    "&, | and ~ bind before a comparison does. Use and, or and not, or brackets, "
                    "as in (x > 1) & (y > 1)",
                )
        tests = []
        for left, sign, right in zip([node.left, *node.comparators], node.ops, node.comparators):  # noqa: B905
            if type(sign) not in _COMPARISONS:
                self.refuse(right, "compare with ==, !=, <, <=, >, >= or in")
            relation = _COMPARISONS[type(sign)]
            if not isinstance(sign, ast.In | ast.NotIn):
                tests.append(self._compare(relation, left, right))
            elif isinstance(right, ast.Tuple | ast.List | ast.Set):
                join = sp.Or if isinstance(sign, ast.In) else sp.And
                tests.append(join(*(self._compare(relation, left, one) for one in right.elts)))
            else:
                self.refuse(right, "after in, list the values")
        return sp.And(*tests)

    def _compare(self, relation: Any, *sides: ast.expr) -> Any:
        read = self.read if relation in (sp.Eq, sp.Ne) else self.number
        return relation(*(_as_number(read(side)) for side in sides), evaluate=False)

    def _choice(self, node: ast.expr, branches: list[tuple[ast.expr, Any]]) -> Any:
        values, tests = [self.read(value) for value, _ in branches], [t for _, t in branches]
        if not values:
            self.refuse(node, "there is nothing to choose from")
        chosen = sp.Piecewise(*zip(map(_as_number, values), tests, strict=True), evaluate=False)
        return sp.Ne(chosen, 0, evaluate=False) if all(map(is_condition, values)) else chosen

    def _call(self, node: ast.Call, name: str, arguments: list[ast.expr]) -> Any:
        own = _SPELLINGS.get(name, name)
        if own not in _COUNTS and own not in _SEVERAL:
            known = sorted({*_COUNTS, *_SEVERAL, *_SPELLINGS} - {"Abs", "ceiling"})
            self.refuse(node, f"there is no function {name}; there are {', '.join(known)}")
        if len(arguments) != _COUNTS.get(own, max(len(arguments), 2)):
            self.refuse(node, f"{name} takes {_COUNTS.get(own, '2 or more')} argument(s)")
        if own == "where":
            test, *values = arguments
            return self._choice(
                node, list(zip(values, [self.condition(test), sp.true], strict=True))
            )
        x, *rest = map(self.number, arguments)
        if own in _SEVERAL:
            return _SEVERAL[own](x, *rest, evaluate=False)
        if own == "clip":
            if all(bound.is_number for bound in rest) and rest[0] > rest[1]:
                self.refuse(node, "clip takes the value, then the lower bound, then the upper")
            return sp.Min(sp.Max(x, rest[0], evaluate=False), rest[1], evaluate=False)
        if own in ("sqrt", "hypot"):
            return sp.sqrt(x**2 + rest[0] ** 2 if rest else x)
        if x.is_Number:
            with np.errstate(all="ignore"):
                return sp.Float(float(FUNCTIONS[own](float(x))))
        return vars(sp).get(own, sp.Function(own, real=True))(x, evaluate=False)


def _as_number(value: Any) -> Any:
    if value in (sp.true, sp.false):
        return sp.Integer(bool(value))
    return sp.Piecewise((1, value), (0, True), evaluate=False) if is_condition(value) else value


def _is_bare_number(test: Any) -> bool:
    return isinstance(test, sp.Ne) and test.lhs.is_number and test.rhs.is_number


def _is_label_valued(value: Any) -> bool:
    if isinstance(value, sp.Piecewise):
        return any(_is_label_valued(branch) for branch, _ in value.args)
    return isinstance(value, Label)


def _is_out_of_range(value: Any) -> bool:
    numbers = value.atoms(sp.Number)
    return value.has(sp.I, sp.zoo, sp.nan) or not all(math.isfinite(float(n)) for n in numbers)
