"""JSON encoding of statements. Decoding uses the checked constructors, so it is safe on untrusted data."""

from typing import Any

import msgspec

from verify.core.numbers.rationals import to_rational
from verify.core.terms import constructors
from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BOOL,
    FALSE,
    PROGRAM_KINDS,
    REAL,
    TRUE,
    BaseSort,
    Binder,
    BinderKind,
    Call,
    Const,
    FunctionSort,
    Op,
    Operator,
    Role,
    SimplexSort,
    Sort,
    Symbol,
    Term,
    Var,
    list_base_sorts,
)
from verify.errors import InputError

SortName = str | list[str]  # a list is the source and target of a function sort, or a linear program's sorts
EncodedTerm = Any  # true, false, "1/2", a variable's index in the scope, or [operation, *arguments]


class StoredSymbol(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    takes: list[SortName]
    gives: SortName
    domain: EncodedTerm = True
    equation: EncodedTerm = None
    condition: EncodedTerm = True
    by_procedure: bool = False
    role: Role = Role.TABLE
    needs: list[str] = []


class StoredStatement(msgspec.Struct, forbid_unknown_fields=True):
    sorts: dict[str, str]  # name: kind
    symbols: list[StoredSymbol]
    premises: list[EncodedTerm]
    conclusion: EncodedTerm
    existential: bool


def encode_statement(statement: Statement) -> StoredStatement:
    return StoredStatement(
        {sort.name: sort.kind for sort in statement.sorts},
        [
            StoredSymbol(
                symbol.name,
                [_encode_sort(param.sort) for param in symbol.params],
                _encode_sort(symbol.sort),
                _encode_term(symbol.domain, symbol.params),
                symbol.equation and _encode_term(symbol.equation, symbol.params),
                _encode_term(symbol.condition, ()),
                symbol.procedure is not None,
                symbol.role,
                [dependency.name for dependency in symbol.dependencies],
            )
            for symbol in statement.symbols
        ],
        [_encode_term(premise, ()) for premise in statement.premises],
        _encode_term(statement.conclusion, ()),
        statement.existential,
    )


def _encode_sort(sort: Sort) -> SortName:
    return sort.name if isinstance(sort, BaseSort) else [base.name for base in list_base_sorts(sort)]


def _encode_term(term: Term, scope: tuple[Var, ...]) -> EncodedTerm:
    match term:
        case Var():
            return scope.index(term)
        case Const(value=value):
            return value if term.sort is BOOL else str(value)
        case Call(symbol=symbol, args=args):
            return ["call", symbol.name, *(_encode_term(arg, scope) for arg in args)]
        case Op(name=Operator.STEP, args=(number,)):
            return [Operator.STEP, term.sort.name, _encode_term(number, scope)]
        case Op(name=name, args=args):
            return [name, *(_encode_term(arg, scope) for arg in args)]
    assert isinstance(term, Binder)
    variable, *parts = term.opened_form
    return ["bind", term.kind, _encode_sort(term.range), *(_encode_term(part, (*scope, variable)) for part in parts)]


def decode_statement(stored: StoredStatement) -> Statement:
    return _Decoder(stored).statement


def decode_without_procedures(stored: StoredStatement) -> Statement:
    """Decode each computed quantity as a variable. To the kernel, both are arbitrary tables."""
    symbols = [msgspec.structs.replace(symbol, by_procedure=False) for symbol in stored.symbols]
    return decode_statement(msgspec.structs.replace(stored, symbols=symbols))


def is_stored_statement(statement: Statement, stored: StoredStatement) -> bool:
    # Compared as JSON, because in Python the constant True equals the variable index 1.
    return _serialize_statement(encode_statement(statement)) == _serialize_statement(stored)


def _serialize_statement(statement: StoredStatement) -> bytes:
    """Serialize `statement` independently of the order in which its sorts and symbols were declared."""
    symbols = sorted(statement.symbols, key=lambda symbol: symbol.name)
    sorts = dict(sorted(statement.sorts.items()))
    return msgspec.json.encode(msgspec.structs.replace(statement, sorts=sorts, symbols=symbols), enc_hook=repr)


class _Decoder:
    def __init__(self, stored: StoredStatement) -> None:
        self._sorts = {name: BaseSort(name, kind) for name, kind in stored.sorts.items()}
        self._symbols = {entry.name: self._decode_symbol(entry) for entry in stored.symbols}
        names = [*stored.sorts, *(entry.name for entry in stored.symbols)]
        if len(set(names)) < len(names) or REAL.name in stored.sorts or BOOL.name in stored.sorts:
            raise InputError("the statement uses a name twice")
        for entry, symbol in zip(stored.symbols, self._symbols.values(), strict=True):
            symbol.domain = self._decode_term_of_sort(BOOL, entry.domain, symbol.params)
            symbol.condition = self._decode_term_of_sort(BOOL, entry.condition, ())
            if unknown := set(entry.needs) - self._symbols.keys():
                raise InputError(f"the statement has no symbol {min(unknown)!r}")
            symbol.dependencies = tuple(self._symbols[name] for name in entry.needs)
            if entry.equation is not None:
                symbol.equation = self._decode_term_of_sort(symbol.sort, entry.equation, symbol.params)
        premises = tuple(self._decode_term(premise, ()) for premise in stored.premises)
        conclusion = self._decode_term(stored.conclusion, ())
        self.statement = Statement(premises, conclusion, stored.existential, tuple(self._symbols.values()))

    def _decode_symbol(self, entry: StoredSymbol) -> Symbol:
        if entry.by_procedure:
            raise InputError(f"{entry.name} is computed by the Python code of its claim, which was not given")
        params = tuple(Var(self._decode_finite_sort(name)) for name in entry.takes)
        builtin_sorts = {REAL.name: REAL, BOOL.name: BOOL}
        sort = (
            builtin_sorts[entry.gives]
            if isinstance(entry.gives, str) and entry.gives in builtin_sorts
            else self._decode_finite_sort(entry.gives)
        )
        return Symbol(entry.name, params, sort, role=entry.role)

    def _decode_finite_sort(self, name: Any) -> Sort:
        match name:
            case str() if name in self._sorts:
                return self._sorts[name]
            case [str(source), str(target)] if source in self._sorts and target in self._sorts:
                return FunctionSort(self._sorts[source], self._sorts[target])
        raise InputError(f"the statement has no sort {name!r}")

    def _decode_term_of_sort(self, sort: Sort, tree: EncodedTerm, scope: tuple[Var, ...]) -> Term:
        term = self._decode_term(tree, scope)
        if term.sort is not sort:
            raise InputError(
                f"the statement has {constructors.describe_sort(term.sort)} where "
                f"{constructors.describe_sort(sort)} belongs"
            )
        return term

    def _decode_term(self, tree: EncodedTerm, scope: tuple[Var, ...], depth: int = 0) -> Term:
        def decode_subterms(parts: list[EncodedTerm], *variables: Var) -> list[Term]:
            return [self._decode_term(part, (*scope, *variables), depth + 1) for part in parts]

        if depth > constructors.MAX_DEPTH:
            raise InputError(f"the statement nests more than {constructors.MAX_DEPTH} deep")
        match tree:
            case bool():
                return TRUE if tree else FALSE
            case int() if 0 <= tree < len(scope):
                return scope[tree]
            case str():
                return constructors.make_number(to_rational(tree, "a number in the statement"))
            case ["call", str(name), *args] if name in self._symbols:
                return constructors.make_call(self._symbols[name], *decode_subterms(args))
            case [Operator.STEP, sort, number]:
                return constructors.make_step(self._decode_finite_sort(sort), *decode_subterms([number]))
            case ["bind", kind, [_, *_] as names, guard, body] if kind in PROGRAM_KINDS and all(
                isinstance(name, str) and name in self._sorts for name in names
            ):
                variable = Var(SimplexSort(tuple(self._sorts[name] for name in names)))
                return constructors.make_binder(BinderKind(kind), variable, *decode_subterms([guard, body], variable))
            case ["bind", kind, sort, guard, body] if isinstance(kind, str) and kind in BinderKind:
                variable = Var(self._decode_finite_sort(sort))
                return constructors.make_binder(BinderKind(kind), variable, *decode_subterms([guard, body], variable))
            case [str(name), *args] if name in Operator:
                return constructors.make_op(Operator(name), *decode_subterms(args))
        raise InputError(f"the statement contains an invalid term: {str(tree)[:60]}")
