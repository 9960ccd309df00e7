"""Declarations of finite sets and variables."""

from collections.abc import Callable, Iterable
from typing import Any

from verify.core.syntax.distribution import Distribution
from verify.core.syntax.syntax import (
    Expr,
    Range,
    Ranges,
    Symbolic,
    Value,
    all_of,
    ceil,
    convert_element,
    make_formula,
    make_unsupported_method,
    open_ranges,
    resolve_ranges,
    to_term,
    wrap_term,
)
from verify.core.terms import constructors
from verify.core.terms.definedness import build_definedness_condition
from verify.core.terms.requirements import add_requirement, make_requirement
from verify.core.terms.terms import (
    BOOL,
    REAL,
    TRUE,
    BaseSort,
    BinderKind,
    Display,
    Lambda,
    Operator,
    Role,
    SimplexSort,
    Sort,
    Symbol,
    Term,
    Var,
)
from verify.errors import LanguageError


class SymbolFunction(Symbolic):
    """A callable symbol whose leading arguments may already be bound."""

    def __init__(self, symbol: Symbol, *leading: Term) -> None:
        self.symbol, self.leading_args = symbol, leading

    def __call__(self, *args: Value) -> Expr:
        terms = [*self.leading_args, *map(to_term, args)]
        if len(terms) == len(params := self.symbol.params):
            terms = [convert_element(param.sort, term) for param, term in zip(params, terms, strict=True)]
        return wrap_term(constructors.make_call(self.symbol, *terms))

    __getitem__ = make_unsupported_method("use parentheses, not brackets, as in f(s).")
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __le__ = __ge__ = __lt__ = __gt__ = (
        make_unsupported_method(
            "a table is not a vector. Work element by element, as in norm(m.states, lambda s: f(s) - m.V(s))."
        )
    )


class StochasticKernel(SymbolFunction):
    """A conditional distribution over its last parameter. A call without that argument returns a Distribution."""

    def __call__(self, *args: Value) -> Any:
        if len(args) != len(self.symbol.params) - 1:
            return super().__call__(*args)
        return Distribution(Range(self.symbol.params[-1].sort, wrap_term), lambda outcome: self(*args, outcome))


def check_flag(name: str, value: object, hint: str = "") -> None:
    if not isinstance(value, bool):
        raise LanguageError(f"{name} must be True or False, not {type(value).__name__}. {hint}".rstrip())


def finite_set(name: str, kind: str = "element") -> Range[Expr]:
    """Declare a non-empty finite set of arbitrary size.

    Args:
        name: The name in printed statements and witnesses.
        kind: The kind of element: "element", "state", "action", "block" or "task".

    Returns:
        The range of its elements.

    Example:
        >>> features = finite_set("X")
        >>> feature_of = table("f", m.states, values=features)
    """
    check_name(name)
    if kind not in ("element", "state", "action", "block", "task"):
        raise LanguageError(f'kind must be "element", not {kind!r}. To fix the size, add the premise count(X) == n.')
    return Range(BaseSort(name, kind), Expr)


def declare_symbol(
    name: str, ranges: Iterable[Ranges], sort: Sort, meaning: str, role: Role = Role.TABLE
) -> SymbolFunction:
    """Declare a variable of `sort` whose domain is `ranges`."""
    return SymbolFunction(_make_symbol(name, open_ranges(ranges)[0], sort, meaning, role))


def _make_symbol(name: str, scopes: list[tuple[Var, Term]], sort: Sort, meaning: str, role: Role) -> Symbol:
    check_name(name, meaning)
    domain = constructors.make_conjunction(guard for _, guard in scopes)
    params = tuple(variable for variable, _ in scopes)
    if any(isinstance(param.sort, SimplexSort) for param in params):
        raise LanguageError(f"{name} cannot be indexed by distributions, of which there are infinitely many")
    if not all(isinstance(param.sort, BaseSort) for param in params):
        raise LanguageError(f"{name} can depend on neither a policy nor a variable of an enclosing forall or sum")
    check_closed_formula(name, domain, params)
    return Symbol(name, params, sort, meaning, domain, role=role)


def check_closed_formula(name: str, formula: Term, params: Iterable[Var] = ()) -> None:
    """Raise LanguageError if `formula`, a part of the variable `name`, has a free variable that is not in `params`."""
    if not formula.free_variables <= set(params):
        raise LanguageError(
            f"{name} is a variable of the whole claim, so it can depend on neither a policy nor a variable of an "
            "enclosing forall or sum. Declare it before the formula, with one value for each element, as in "
            'kernel("μ", m.pairs) or table("f", m.states).'
        )


def check_name(name: object, meaning: object = "") -> None:
    if not isinstance(name, str):
        raise LanguageError('the name comes first, as in table("f", m.states)')
    if not isinstance(meaning, str):
        raise LanguageError(f"the meaning of {name} must be a string. Give a parameter's condition as such_that=...")


def _declare_table(name: str, ranges: Iterable[Ranges], sort: Sort) -> SymbolFunction:
    function = declare_symbol(name, ranges, sort, "a table")
    function.symbol.display = Display.BARE_SIGNATURE
    return function


def table(name: str, *ranges: Ranges, values: Range[Any] | type[bool | Number] | None = None) -> SymbolFunction:
    """Declare a variable with one entry for each tuple of elements of `ranges`.

    Args:
        name: The name in printed statements and witnesses.
        *ranges: The index ranges.
        values: The type of an entry: None for any number, `bool`, a range, or a subclass of Number such as NonNegative.

    Returns:
        A function from elements of `ranges` to the entry.

    Example:
        >>> bonus = table("bonus", m.pairs, values=NonNegative)
        >>> formula = forall(m.pairs, lambda s, a: m.R(s, a) + bonus(s, a) >= m.R(s, a))
    """
    if isinstance(values, Range) and values.wrap_element in (Expr, wrap_term):
        function = _declare_table(name, ranges, values.sort)
        symbol = function.symbol
        membership = values.get_guard(constructors.make_call(symbol, *symbol.params))
        check_closed_formula(name, membership, symbol.params)
        condition = constructors.make_forall(symbol.params, membership, symbol.domain)
        if not values.is_nonempty:
            variable = Var(values.sort)
            condition = _require_outcome(symbol, variable, values.get_guard(variable), condition)
        symbol.condition = condition
        return function
    if values is None or values is bool:
        return (
            _declare_table(name, ranges, REAL) if values is None else declare_symbol(name, ranges, BOOL, "a relation")
        )
    if not (isinstance(values, type) and issubclass(values, Number)):
        raise LanguageError(
            "values must be bool, a kind of number such as NonNegative or Natural, or one range of states, actions, "
            "blocks, steps or policies. Omit it for any number; for a partition, write partition(m, name)."
        )
    function = _declare_table(name, ranges, REAL)
    symbol = function.symbol
    restriction = make_formula("restrict", values.build_constraint, function(*map(Expr, symbol.params)))
    symbol.condition = constructors.make_forall(symbol.params, restriction, symbol.domain)
    return function


def _require_outcome(symbol: Symbol, outcome: Var, support: Term, condition: Term) -> Term:
    """Require that some `outcome` satisfies `support`, and return `condition` guarded by that requirement."""
    everywhere_defined = constructors.make_forall(
        [outcome], build_definedness_condition(support, frozenset(constructors.list_conjuncts(symbol.domain)))
    )
    nonempty = constructors.make_conjunction(
        [everywhere_defined, constructors.make_binder(BinderKind.EXISTS, outcome, TRUE, support)]
    )
    params = [param for param in symbol.params if param is not outcome]
    formula = constructors.make_forall(params, nonempty, symbol.domain)
    requirement = make_requirement(f"the range of {symbol.name} is non-empty", formula)
    add_requirement(symbol, requirement)
    return constructors.make_implication(requirement, condition)


def parameter(name: str, meaning: str = "", such_that: Callable[[Expr], Value] | None = None) -> Expr:
    """Declare a numeric variable.

    Args:
        name: The name in printed statements and witnesses.
        meaning: A description for reports.
        such_that: A function from the variable to a formula that constrains it.

    Example:
        >>> scale = parameter("c", such_that=lambda c: c > 1)
    """
    function = declare_symbol(name, (), REAL, meaning or "a number")
    function.symbol.display = Display.SIGNATURE if meaning else Display.BARE_SIGNATURE
    if such_that is not None:
        function.symbol.condition = make_formula("such_that", such_that, function())
        check_closed_formula(name, function.symbol.condition)
    return function()


def kernel(
    name: str,
    *ranges: Ranges,
    meaning: str = "a distribution",
    within: Callable[..., Value] | None = None,
    role: Role = Role.DISTRIBUTION,
) -> StochasticKernel:
    """Declare a conditional distribution: one over the last range for each tuple of elements of the other ranges.

    Args:
        name: The name in printed statements and witnesses.
        *ranges: The conditioning ranges, then the range of outcomes, outside which the probability is 0.
        meaning: A description for reports.
        within: A function from one element of each range to a formula. The probability is 0 where it is false.
        role: How the engines generate and store the variable. Claims normally keep the default.

    Returns:
        A function `k` for which `k(s)` is a Distribution and `k(s, t)` is a probability.

    Example:
        >>> k = kernel("k", m.states, m.states)
        >>> formula = forall(m.states, lambda s: k(s).avg(m.V) <= maximum(m.states, m.V))
    """
    return declare_kernel(name, ranges, meaning, within, role, has_outcome=False)


def declare_kernel(
    name: str,
    ranges: Iterable[Ranges],
    meaning: str,
    within: Callable[..., Value] | None,
    role: Role,
    *,
    has_outcome: bool,
) -> StochasticKernel:
    """Declare a kernel. Set `has_outcome` if the conditions of other variables make `within` satisfiable."""
    scopes, _ = resolve_ranges(ranges)
    if not scopes:
        raise LanguageError(f'{name} needs a range of outcomes, as in kernel("k", m.states, m.states)')
    *rows, (outcome, outcomes) = scopes
    guards = [(variable, row.get_guard(variable)) for variable, row in rows]
    symbol = _make_symbol(name, [*guards, (outcome, TRUE)], REAL, meaning, role)
    row_params, probability = symbol.params[:-1], constructors.make_call(symbol, *symbol.params)
    support = outcomes.get_guard(outcome)
    if within is not None:
        is_within = make_formula("within", within, *map(wrap_term, symbol.params))
        support = constructors.make_conjunction([support, is_within])
    check_closed_formula(name, support, symbol.params)
    distribution_constraint = constructors.make_distribution_constraint(outcome, probability)
    if support is not TRUE:
        symbol.support = Lambda(symbol.params, support)
        support_constraint = constructors.make_forall(
            [outcome], (Expr(probability) == 0).term, constructors.make_op(Operator.NOT, support)
        )
        if not (has_outcome or (within is None and outcomes.is_nonempty)):
            support_constraint = _require_outcome(symbol, outcome, support, support_constraint)
        distribution_constraint = constructors.make_conjunction([distribution_constraint, support_constraint])
    symbol.condition = constructors.make_forall(row_params, distribution_constraint, symbol.domain)
    return StochasticKernel(symbol)


def distribution(name: str, over: Range[Any]) -> Distribution:
    """Declare an arbitrary probability distribution.

    Args:
        name: The name in printed statements and witnesses.
        over: The range of outcomes.

    Example:
        >>> expected_loss = distribution("μ", m.states).avg(m.loss)
    """
    if not isinstance(over, Range):
        raise LanguageError(
            "a distribution is over one range, such as m.states. For one over pairs, average over a distribution of "
            "states and then over m.stochastic_policy()."
        )
    return Distribution(Range(over.sort, over.wrap_element), kernel(name, over))


class Number(Expr):
    """Parameter annotation that declares an arbitrary real number. Its subclasses constrain the value."""

    meaning = "a number"
    display = Display.CONDITION

    def __init__(self, name: str) -> None:
        super().__init__(parameter(name, self.meaning, self.build_constraint).term)
        [symbol] = self.term.symbols
        symbol.display = self.display

    @staticmethod
    def build_constraint(x: Expr) -> Expr:
        return all_of()


class NonNegative(Number):
    """Parameter annotation that declares a number ≥ 0."""

    meaning = "a number ≥ 0"

    @staticmethod
    def build_constraint(x: Expr) -> Expr:
        return x >= 0


class Positive(Number):
    """Parameter annotation that declares a number > 0."""

    meaning = "a number > 0"

    @staticmethod
    def build_constraint(x: Expr) -> Expr:
        return x > 0


class Probability(Number):
    """Parameter annotation that declares a number in [0, 1]."""

    meaning = "a number in [0, 1]"

    @staticmethod
    def build_constraint(x: Expr) -> Expr:
        return (x >= 0) & (x <= 1)


class Natural(Number):
    """Parameter annotation that declares an integer ≥ 0."""

    meaning = "a whole number ≥ 0"
    display = Display.MEANING

    @staticmethod
    def build_constraint(x: Expr) -> Expr:
        return (x >= 0) & (ceil(x) == x)
