"""Fortran expressions, parsed straight onto a tape. None is ever run as code."""

from __future__ import annotations

import operator
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from codes_core.chemistry import helpers
from codes_core.chemistry.species import composition, index_name
from codes_core.chemistry.tape import Op, Stage, Tape, Value
from codes_core.errors import InputError, unknown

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
_ARITHMETIC: dict[str, tuple[Op, Callable[[Any, Any], Any]]] = {
    "+": (Op.ADD, operator.add),
    "-": (Op.SUBTRACT, operator.sub),
    "*": (Op.MULTIPLY, operator.mul),
    "/": (Op.DIVIDE, operator.floordiv),
}
_RELATIONS = {".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">=", ".eq.": "==", ".ne.": "/="}
_OF_ONE = {op.name.lower(): op for op in Op if Op.EXP <= op <= Op.ERF}
_LARGEST_UNROLLED_POWER = 32
_STATE, _FIRST_STATE = "n", "n_global"
Term = Value | str  # a name stays a string until it is known to stand for a number


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr", maybe_placeholders=True)


class Scope:
    """Registers 0 to Q - 1 hold the state, and the next Q the state at the start of the solve."""

    def __init__(self, species: Sequence[str]) -> None:
        self.tape = tape = Tape()
        self._species = species
        now = [tape.input(Stage.TEMPERATURE), *(tape.input(Stage.DENSITIES) for _ in species)]
        self._states = {_STATE: now, _FIRST_STATE: [tape.input(Stage.FIXED) for _ in now]}
        self._indices = {f"idx_{index_name(s).lower()}": j + 1 for j, s in enumerate(species)}
        self._indices["idx_tgas"] = 0
        self.names: ChainMap[str, Value] = ChainMap({"tgas": now[0]})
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

    def total(self, weights: Sequence[float] | None = None) -> Value:
        """The sum over all species."""
        pairs = zip(weights or [1] * len(self._species), self._states[_STATE][1:], strict=True)
        terms = [
            n if w == 1 else self._product(self.tape.literal(w), "*", n) for w, n in pairs if w
        ]
        return reduce(lambda a, b: self._sum(a, "+", b), terms or [self.tape.literal(0.0)])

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
        return self.tape.literal(number)

    def _name(self, token: Token) -> str:
        return str(token)

    def _sum(self, left: Term, sign: str, right: Term) -> Value:
        a, b, (op, fold) = self._value(left), self._value(right), _ARITHMETIC[sign]
        if not (isinstance(a.number, int) and isinstance(b.number, int)):
            return self.tape.apply(op, a, b)
        if sign == "/" and (b.number == 0 or a.number % b.number):
            fraction = f"{a.number}/{b.number}"
            raise InputError(f"Fortran rounds {fraction} to an integer; write {fraction}.0")
        return self.tape.literal(fold(a.number, b.number))

    _product = _sum

    def _signed(self, sign: str, term: Term) -> Value:
        value = self._value(term)
        if sign == "-" and value.number is not None:
            return self.tape.literal(-value.number)
        return value if sign == "+" else self._sum(self.tape.literal(0.0), "-", value)

    def _power(self, left: Term, right: Term) -> Value:
        tape, base, exponent = self.tape, self._value(left), self._value(right)
        if (n := exponent.number) is None:
            return tape.apply(Op.POWER, base, exponent)
        if isinstance(base.number, int) and isinstance(n, int) and n < 0:
            raise InputError(f"Fortran rounds {base.number}**({n}) to 0; write {base.number}.0")
        if n != int(n):  # one logarithm serves all powers of a base
            return tape.apply(Op.EXP, tape.apply(Op.MULTIPLY, exponent, tape.apply(Op.LOG, base)))
        if not 0 < abs(n) <= _LARGEST_UNROLLED_POWER:
            return tape.apply(Op.POWER, base, exponent)
        power = reduce(lambda a, b: tape.apply(Op.MULTIPLY, a, b), [base] * abs(int(n)))
        return power if n > 0 else tape.apply(Op.DIVIDE, tape.literal(1.0), power)

    def _relation(self, left: Term, sign: str, right: Term) -> Value:
        a, b, sign = self._value(left), self._value(right), _RELATIONS.get(sign, sign)
        op = Op.EQUAL if sign in ("==", "/=") else Op.LESS
        holds = self.tape.apply(op, *((b, a) if sign in (">", "<=") else (a, b)))
        return self._negate(holds) if sign in ("<=", ">=", "/=") else holds

    def _negate(self, term: Term) -> Value:
        return self._sum(self.tape.literal(1.0), "-", term)

    def _both(self, *terms: Term) -> Value:
        return self.tape.apply(Op.MIN, *map(self._value, terms))

    def _either(self, *terms: Term) -> Value:
        return self.tape.apply(Op.MAX, *map(self._value, terms))

    def _section(self, name: str, first: Term | None, last: Term | None) -> str:
        whole = (first, last) == (None, None)
        if name != _STATE or not (whole or (getattr(first, "number", 0), last) == (1, "nmols")):
            raise InputError("the only sections are n(:) and n(1:nmols)")
        return _STATE if whole else "n(1:nmols)"

    def _call(self, token: str, *terms: Term) -> Value:
        name, tape = helpers.SPELLINGS.get(token, str(token)), self.tape
        if name in self._states and len(terms) == 1:
            if (index := self._indices.get(terms[0])) is None:  # type: ignore[arg-type]
                typed = terms[0] if isinstance(terms[0], str) else "(a number)"
                raise InputError(unknown("species index", typed, self._indices))
            return self._states[name][index]
        if (name, terms) == ("sum", ("n(1:nmols)",)):
            return self.total()
        if (name, terms) == ("get_hnuclei", (_STATE,)):
            return self.total([(composition(s) or {}).get("H", 0) for s in self._species])
        if name == "k" and self.rates and len(terms) == 1:
            if not (
                isinstance(i := self._value(terms[0]).number, int) and 0 < i <= len(self.rates)
            ):
                raise InputError(
                    f"k() takes a reaction's place in the file, 1 to {len(self.rates)}"
                )
            return self.rates[i - 1]
        if name in helpers.FUNCTIONS:
            return self._expand(name, terms)
        if name in ("min", "max") and len(terms) > 1:
            return reduce(self._both if name == "min" else self._either, map(self._value, terms))
        if name not in (known := [*_OF_ONE, "merge", "min", "max", "sum", "get_hnuclei", _STATE]):
            raise InputError(unknown("function", name, [*known, *helpers.FUNCTIONS]))
        if (name in _OF_ONE, len(terms)) != (True, 1) and (name, len(terms)) != ("merge", 3):
            raise InputError(f"{name}() cannot take these arguments")
        return tape.apply(_OF_ONE.get(name, Op.MERGE), *map(self._value, terms))

    def _expand(self, name: str, terms: Sequence[Term]) -> Value:
        arguments, steps = helpers.FUNCTIONS[name]
        pairs = list(zip(arguments, terms, strict=False))
        if len(terms) != len(arguments) or any(key == _STATE != term for key, term in pairs):
            raise InputError(f"{name} takes ({', '.join(arguments)})")
        local = {key: self._value(term) for key, term in pairs if key != _STATE}
        for key, text in steps:
            local[key] = self.parse(text, local)
        return local[steps[-1][0]]
