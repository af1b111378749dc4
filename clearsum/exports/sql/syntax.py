"""Short ways to build sqlglot's nodes.

Its own builders copy their operands, which takes quadratic time over a long sum, and they parse a
plain string as SQL. These do neither.
"""

import math
from collections.abc import Iterable
from functools import reduce

from sqlglot import exp

Node = exp.Expr
Branch = tuple[Node, Node]

DOUBLE, INT, BIGINT, TEXT = map(exp.DataType.build, ("double", "int", "bigint", "text"))
NULL = exp.Null()


def cast(value: Node, to: exp.DataType) -> Node:
    return exp.Cast(this=value, to=to)


def whole(number: int) -> Node:
    return exp.Literal.number(int(number))


def double(number: float) -> Node:
    """A bare 0.1 would be a DECIMAL, whose arithmetic and conversion round differently."""
    return cast(exp.Literal.string(spell(number)), DOUBLE)


def spell(number: float) -> str:
    """Return the shortest text that every dialect reads back as this very float."""
    if math.isfinite(number):
        return repr(float(number)).removesuffix(".0") if number else "0"
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def call(function: str, *arguments: Node) -> Node:
    """Call the database's own function of this name, which sqlglot then leaves alone."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def case(branches: Iterable[Branch], otherwise: Node) -> Node:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(ifs=ifs, default=otherwise) if ifs else otherwise


def add(*terms: Node) -> Node:
    """Add from left to right. The order decides the last bits."""
    return reduce(lambda total, term: exp.Add(this=total, expression=_factor(term)), terms)


def subtract(left: Node, right: Node) -> Node:
    return exp.Sub(this=left, expression=_factor(right))


def multiply(left: Node, right: Node) -> Node:
    return exp.Mul(this=_factor(left), expression=_operand(right))


def divide(left: Node, right: Node) -> Node:
    return exp.Div(this=_factor(left), expression=_operand(right), typed=True)


def negate(value: Node) -> Node:
    return exp.Neg(this=_operand(value))


def equal(left: Node, right: Node) -> Node:
    return exp.EQ(this=left, expression=right)


def less(left: Node, right: Node) -> Node:
    return exp.LT(this=left, expression=right)


def greater(left: Node, right: Node) -> Node:
    return exp.GT(this=left, expression=right)


def at_most(left: Node, right: Node) -> Node:
    return exp.LTE(this=left, expression=right)


def is_null(value: Node) -> Node:
    return exp.Is(this=value, expression=NULL)


def both(*conditions: Node) -> Node:
    return exp.and_(*conditions, copy=False)


def either(*conditions: Node) -> Node:
    return exp.or_(*conditions, copy=False)


def is_not(condition: Node) -> Node:
    return exp.not_(condition, copy=False)


def _factor(value: Node) -> Node:
    return exp.Paren(this=value) if isinstance(value, exp.Add | exp.Sub) else value


def _operand(value: Node) -> Node:
    return exp.Paren(this=value) if isinstance(value, exp.Binary) else value
