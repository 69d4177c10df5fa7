"""Fortran expressions, parsed straight into a graph. None is ever run as code."""

from __future__ import annotations

import operator
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from codes_core.chemistry import helpers
from codes_core.chemistry.species import composition, index_name
from codes_core.errors import InputError, unknown
from codes_core.solver.algebra import Algebra
from codes_core.solver.graph import Node
from codes_core.solver.operations import FUNCTIONS_OF_ONE, Op

MAX_LENGTH = 20_000
_GRAMMAR = r"""
?either: both | either ".or." both
?both: negation | both ".and." negation
?negation: relation | ".not." relation -> negate
?relation: sum | sum RELATION sum
?sum: product | sum SIGN product
?product: signed | product TIMES signed
?signed: power | SIGN signed
?power: atom | atom "**" signed
?atom: NUMBER -> number
     | NAME -> name
     | NAME "(" either ("," either)* ")" -> call
     | NAME "(" [either] ":" [either] ")" -> section
     | "(" either ")"
SIGN: "+" | "-"
TIMES: /\*(?!\*)/ | "/"
RELATION.2: /<=|>=|==|\/=|<|>|\.(lt|le|gt|ge|eq|ne)\./
NUMBER: /([0-9]+(\.(?!(lt|le|gt|ge|eq|ne|and|or)\.)[0-9]*)?|\.[0-9]+)([ed][+-]?[0-9]+)?(_[48])?/
NAME: /[a-z][a-z0-9_]*/
%ignore /\s+/
"""
_ON_INTEGERS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
}
_RELATIONS = {".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">=", ".eq.": "==", ".ne.": "/="}
_LEAST_DENSITY = 1e-99  # in rate expressions, which may divide by one
_STATE, _FIRST_STATE = "n", "n_global"


class Value(NamedTuple):
    node: Node
    integer: int | None = None  # of a literal that Fortran takes as one


Term = Value | str  # a name stays a string until it is known to stand for a number


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr", maybe_placeholders=True)


class Scope:
    """The names that expressions may use, and the graph that they are parsed into."""

    def __init__(self, species: Sequence[str], is_isothermal: bool) -> None:
        self.graph = graph = Algebra()
        self._species = species
        self.initial_state = [graph.input(varies=False) for _ in range(len(species) + 1)]
        self.state = [self.initial_state[0] if is_isothermal else graph.input(varies=True)]
        self.state += [graph.input(varies=True) for _ in species]
        self._states = {_STATE: self.state, _FIRST_STATE: self.initial_state}
        self._indices = {f"idx_{index_name(s).lower()}": j + 1 for j, s in enumerate(species)}
        self._indices["idx_tgas"] = 0
        self.names: ChainMap[str, Value] = ChainMap({"tgas": Value(self.state[0])})
        self.used: set[str] = set()
        self.rates: list[Value] = []  # what `k(i)` gives
        for name, text in helpers.VARIABLES.items():
            self.names[name] = self.parse(text)

    def parse(self, text: str, local: Mapping[str, Value] | None = None) -> Value:
        if len(text) > MAX_LENGTH:
            raise InputError(f"an expression may have {MAX_LENGTH:,} characters at most")
        try:
            tree = _parser().parse(text.lower())
        except UnexpectedInput as error:
            at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
            rest = text[error.pos_in_stream or 0 :][:20]
            where = "it ends too soon" if at_end else f"it cannot be read from {rest!r} on"
            raise InputError(f"{text.strip()[:60]!r} is no Fortran expression: {where}") from None
        outer, self.names = self.names, self.names.new_child(dict(local or {}))
        done: dict[int, Term] = {}
        try:
            for node in tree.iter_subtrees():  # leaves first, and without recursion
                parts = [done[id(c)] if isinstance(c, Tree) else c for c in node.children]
                done[id(node)] = getattr(self, f"_{node.data}")(*parts)
            return self._value(done[id(tree)])
        finally:
            self.names = outer

    def literal(self, number: float) -> Value:
        if not abs(number) < 1e308:
            raise InputError("a number is too large")
        return Value(self.graph.constant(number), number if isinstance(number, int) else None)

    def _density(self, node: Node) -> Value:
        return Value(self.graph.apply(Op.MAX, node, self.graph.constant(_LEAST_DENSITY)))

    def _value(self, term: Term) -> Value:
        if isinstance(term, Value):
            return term
        if term not in self.names:
            raise InputError(unknown("variable", term, self.names))
        self.used.add(term)
        return self.names[term]

    # One for each rule of the grammar

    def _number(self, token: Token) -> Value:
        is_integer = token.isdigit() and len(token) < 10
        number = int(token) if is_integer else float(token.split("_")[0].replace("d", "e"))
        return self.literal(number)

    def _name(self, token: Token) -> str:
        return str(token)

    def _sum(self, left: Term, sign: str, right: Term) -> Value:
        graph, a, b = self.graph, self._value(left), self._value(right)
        if a.integer is not None and b.integer is not None:
            if sign == "/" and (b.integer == 0 or a.integer % b.integer):
                fraction = f"{a.integer}/{b.integer}"
                raise InputError(f"Fortran rounds {fraction} to an integer; write {fraction}.0")
            return self.literal(_ON_INTEGERS[sign](a.integer, b.integer))
        if sign in ("+", "-"):
            return Value((graph.add if sign == "+" else graph.subtract)(a.node, b.node))
        return Value(graph.product(a.node, b.node if sign == "*" else graph.reciprocal(b.node)))

    _product = _sum

    def _signed(self, sign: str, term: Term) -> Value:
        return self._sum(self.literal(0), sign, term)

    def _power(self, left: Term, right: Term) -> Value:
        base, exponent = self._value(left), self._value(right)
        if base.integer is not None and (n := exponent.integer or 0) < 0:
            raise InputError(f"Fortran rounds {base.integer}**({n}) to 0; write {base.integer}.0")
        return Value(self.graph.power(base.node, exponent.node))

    def _relation(self, left: Term, sign: str, right: Term) -> Value:
        a, b, sign = self._value(left).node, self._value(right).node, _RELATIONS.get(sign, sign)
        if sign in ("==", "/="):
            holds = self.graph.apply(Op.EQUAL, a, b)
        else:
            holds = self.graph.less(*((b, a) if sign in (">", "<=") else (a, b)))
        return Value(self.graph.negate(holds) if sign in ("<=", ">=", "/=") else holds)

    def _negate(self, term: Term) -> Value:
        return Value(self.graph.negate(self._value(term).node))

    def _both(self, a: Term, b: Term) -> Value:
        return Value(self.graph.extreme(Op.MIN, self._value(a).node, self._value(b).node))

    def _either(self, a: Term, b: Term) -> Value:
        return Value(self.graph.extreme(Op.MAX, self._value(a).node, self._value(b).node))

    def _section(self, name: str, first: Term | None, last: Term | None) -> str:
        whole = (first, last) == (None, None)
        if name != _STATE or not (whole or (getattr(first, "integer", 0), last) == (1, "nmols")):
            raise InputError("the only sections are n(:) and n(1:nmols)")
        return _STATE if whole else "n(1:nmols)"

    def _call(self, token: str, *terms: Term) -> Value:
        name, graph = helpers.SPELLINGS.get(token, str(token)), self.graph
        if name in self._states and len(terms) == 1:
            if (index := self._indices.get(terms[0])) is None:  # type: ignore[arg-type]
                typed = terms[0] if isinstance(terms[0], str) else "(a number)"
                raise InputError(unknown("species index", typed, self._indices))
            node = self._states[name][index]
            return self._density(node) if index else Value(node)
        if (name, terms) == ("sum", ("n(1:nmols)",)):
            return self._density(graph.add(*self.state[1:]))
        if (name, terms) == ("get_hnuclei", (_STATE,)):
            # Every reaction conserves hydrogen, so its total is computed once for each cell.
            counts = [(composition(label) or {}).get("H", 0) for label in self._species]
            return self._density(graph.linear(zip(counts, self.initial_state[1:], strict=True)))
        if name == "k" and self.rates and len(terms) == 1:
            if not 0 < (i := self._value(terms[0]).integer or 0) <= len(self.rates):
                raise InputError(
                    f"k() takes a reaction's place in the file, 1 to {len(self.rates)}"
                )
            return self.rates[i - 1]
        if name in helpers.FUNCTIONS:
            return self._expand(name, terms)
        if name in ("min", "max") and len(terms) > 1:
            return reduce(self._both if name == "min" else self._either, map(self._value, terms))
        known = [*FUNCTIONS_OF_ONE, "merge", "min", "max", "sum", "get_hnuclei", _STATE]
        if name not in known:
            raise InputError(unknown("function", name, [*known, *helpers.FUNCTIONS]))
        if name in FUNCTIONS_OF_ONE and len(terms) == 1:
            return Value(graph.function(FUNCTIONS_OF_ONE[name], self._value(terms[0]).node))
        if name == "merge" and len(terms) == 3:
            return Value(graph.select(*(self._value(term).node for term in terms)))
        raise InputError(f"{name}() cannot take these arguments")

    def _expand(self, name: str, terms: Sequence[Term]) -> Value:
        arguments, steps = helpers.FUNCTIONS[name]
        pairs = list(zip(arguments, terms, strict=False))
        if len(terms) != len(arguments) or any(key == _STATE != term for key, term in pairs):
            raise InputError(f"{name} takes ({', '.join(arguments)})")
        local = {key: self._value(term) for key, term in pairs if key != _STATE}
        for key, text in steps:
            local[key] = self.parse(text, local)
        return local[steps[-1][0]]
