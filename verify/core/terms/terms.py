"""The abstract syntax tree of all engines: first-order formulas over the reals and finite, non-empty sorts.

Terms are interned, so `is` and `==` are structural equality. Bound variables are de Bruijn indices, so
alpha-equivalent terms are the same object and substitution cannot capture. Access the body of a binder with
`opened_form` or `instantiate_body`, and build terms with the constructor functions, which check sorts.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property, lru_cache
from itertools import count
from typing import Any, Final
from weakref import ref

# The name of a partition that a quantifier binds. Witness files store it as the prefix of its predicates' names.
QUANTIFIED_PARTITION_NAME = "it"

_SERIALS = count()
_EMPTY: frozenset[Any] = frozenset()


class _InternedReference(ref[Any]):
    __slots__ = ("key",)
    key: tuple[object, ...]


# Equivalent to a WeakValueDictionary, whose methods would take a third of the time to build a term.
_INTERNED: dict[tuple[object, ...], _InternedReference] = {}


def _remove_reference(reference: _InternedReference, table: dict[Any, Any] = _INTERNED) -> None:
    if table.get(reference.key) is reference:
        del table[reference.key]


class _InterningMeta(type):
    """A metaclass that returns the existing instance when a class is called with equal `fields`."""

    def __call__(cls, *fields: Any) -> Any:
        key = (cls, *fields)
        if (reference := _INTERNED.get(key)) is None or (interned := reference()) is None:
            interned = type.__call__(cls, *fields)
            reference = _INTERNED[key] = _InternedReference(interned, _remove_reference)
            reference.key = key
        return interned


@dataclass(eq=False)
class BaseSort:
    """The reals, the Booleans, or a finite set of unspecified cardinality."""

    name: str
    kind: str  # "number", "formula", "state", "action", "block", "task", "step" or "element"
    dependencies: tuple[Symbol, ...] = field(default=(), repr=False)  # the partition, for a sort of blocks
    serial: int = field(default_factory=lambda: next(_SERIALS), repr=False)
    horizon: Symbol | None = field(default=None, repr=False)  # of steps: the last index, whose condition sets the size


@dataclass(frozen=True, eq=False)
class FunctionSort(metaclass=_InterningMeta):
    """The sort of all functions from the finite sort `source` to `target`: policies and state labellings."""

    source: BaseSort
    target: BaseSort
    kind = "map"

    @property
    def name(self) -> str:
        return f"{self.source.name} → {self.target.name}"


@dataclass(frozen=True, eq=False)
class SimplexSort(metaclass=_InterningMeta):
    """The probability distributions on the product of the finite `sorts`. Only a linear program ranges over it."""

    sorts: tuple[BaseSort, ...]
    kind = "distribution"

    @property
    def name(self) -> str:
        return f"Δ({' × '.join(sort.name for sort in self.sorts)})"


type Sort = BaseSort | FunctionSort | SimplexSort


def list_base_sorts(sort: Sort) -> tuple[BaseSort, ...]:
    if isinstance(sort, FunctionSort):
        return sort.source, sort.target
    return sort.sorts if isinstance(sort, SimplexSort) else (sort,)


REAL = BaseSort("ℝ", "number")
BOOL = BaseSort("truth", "formula")


class Term:
    """An immutable node. Its attributes are computed when it is built, and `symbols` does not unfold definitions."""

    def __init__(
        self,
        sort: Sort,
        children: tuple[Term, ...] = (),
        variables: frozenset[Var] = _EMPTY,
        symbols: frozenset[Symbol] = _EMPTY,
        binder_sorts: frozenset[Sort] = _EMPTY,
        loose_bound_range: int = 0,
        bound_count: int = 0,
    ) -> None:
        depth, size = 0, 1
        for child in children:
            size += child.size
            if child.depth > depth:
                depth = child.depth
            if child.loose_bound_range - bound_count > loose_bound_range:
                loose_bound_range = child.loose_bound_range - bound_count
            if not child.free_variables <= variables:
                variables = variables | child.free_variables if variables else child.free_variables
            if not child.symbols <= symbols:
                symbols = symbols | child.symbols if symbols else child.symbols
            if not child.binder_sorts <= binder_sorts:
                binder_sorts = binder_sorts | child.binder_sorts if binder_sorts else child.binder_sorts
        self.sort: Final = sort
        self.children: Final = children
        self.depth: Final[int] = depth + 1
        self.size: Final[int] = size
        # One more than the largest loose de Bruijn index; 0 except within a binder's raw fields.
        self.loose_bound_range: Final[int] = loose_bound_range
        self.free_variables: Final[frozenset[Var]] = variables
        self.symbols: Final[frozenset[Symbol]] = symbols
        self.binder_sorts: Final[frozenset[Sort]] = binder_sorts  # the sorts that its binders range over

    def __repr__(self) -> str:
        fields = (f"{name}={getattr(self, name)!r}" for name in getattr(self, "__match_args__", ()))
        return f"{type(self).__name__}({', '.join(fields)})"

    def replace_children(self, children: tuple[Term, ...]) -> Term:
        return self


class Const(Term, metaclass=_InterningMeta):
    __match_args__ = ("value", "sort")

    def __init__(self, value: Any, sort: Sort) -> None:
        super().__init__(sort)
        self.value: Final = value  # an mpq or a bool


TRUE = Const(True, BOOL)
FALSE = Const(False, BOOL)


class Var(Term):
    """A free variable, compared by identity."""

    __match_args__ = ("sort", "serial")

    def __init__(self, sort: Sort) -> None:
        super().__init__(sort, variables=frozenset([self]))
        self.serial: Final = next(_SERIALS)


class BoundVar(Term, metaclass=_InterningMeta):
    """The variable of the enclosing binder at de Bruijn `index`. It occurs only in a binder's raw fields."""

    __match_args__ = ("index", "sort")

    def __init__(self, index: int, sort: Sort) -> None:
        super().__init__(sort, loose_bound_range=index + 1)
        self.index: Final = index


class Call(Term, metaclass=_InterningMeta):
    __match_args__ = ("symbol", "args", "sort")

    def __init__(self, symbol: Symbol, args: tuple[Term, ...], sort: Sort) -> None:
        super().__init__(sort, args, _EMPTY, frozenset((symbol,)))
        self.symbol: Final = symbol
        self.args: Final = args

    def replace_children(self, children: tuple[Term, ...]) -> Term:
        return Call(self.symbol, children, self.sort)


class Operator(StrEnum):
    """The built-in operators. Witness files store these values."""

    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    DIV = "div"
    POW = "pow"
    MAX = "max"
    MIN = "min"
    NEG = "neg"
    ABS = "abs"
    CEIL = "ceil"
    FLOOR = "floor"
    EXP = "exp"
    LN = "ln"
    SQRT = "sqrt"
    EQ = "eq"
    LE = "le"
    LT = "lt"
    NOT = "not"
    AND = "and"
    OR = "or"
    IMPLIES = "implies"
    ITE = "ite"
    APPLY = "apply"
    MASS = "mass"  # the probability that a distribution gives to its other arguments
    INDEX = "index"  # the number of an element; the elements of a finite sort are numbered from 0
    STEP = "step"  # the element with a given number


class Op(Term, metaclass=_InterningMeta):
    """An application of the built-in operation `name`; `make_op` lists the operations."""

    __match_args__ = ("name", "args", "sort")

    def __init__(self, name: Operator, args: tuple[Term, ...], sort: Sort) -> None:
        # A step searches its sort for a number, as a binder does.
        super().__init__(sort, args, _EMPTY, _EMPTY, frozenset((sort,)) if name is Operator.STEP else _EMPTY)
        self.name: Final = name
        self.args: Final = args

    def replace_children(self, children: tuple[Term, ...]) -> Term:
        return Op(self.name, children, self.sort)


class BinderKind(StrEnum):
    """The constructs that bind a variable. Witness files store these values."""

    FORALL = "forall"
    EXISTS = "exists"
    SUM = "sum"
    MAX = "max"
    MIN = "min"
    AVG = "avg"
    MAP = "map"
    MINIMIZE = "minimize"  # these three range over the distributions that satisfy linear constraints
    MAXIMIZE = "maximize"
    FEASIBLE = "feasible"


PROGRAM_KINDS = (BinderKind.MINIMIZE, BinderKind.MAXIMIZE, BinderKind.FEASIBLE)


class Binder(Term, metaclass=_InterningMeta):
    """A quantifier, sum, extremum or map over the elements of `range` that satisfy the guard.

    For kind "avg" the guard is a numeric weight, and the value is the sum of weight * body where the weight is not 0.
    For kind "feasible" the body is 0, and the value is whether some distribution satisfies the guard.
    """

    __match_args__ = ("kind", "range", "raw_guard", "raw_body", "sort")

    def __init__(self, kind: BinderKind, range: Sort, raw_guard: Term, raw_body: Term, sort: Sort) -> None:
        super().__init__(sort, (raw_guard, raw_body), _EMPTY, _EMPTY, frozenset((range,)), 0, 1)
        self.kind: Final = kind
        self.range: Final = range
        self.raw_guard: Final = raw_guard
        self.raw_body: Final = raw_body

    def replace_children(self, children: tuple[Term, ...]) -> Term:
        return Binder(self.kind, self.range, children[0], children[1], self.sort)

    def instantiate_body(self, element: Term) -> tuple[Term, Term]:
        """Return the guard and the body with `element` substituted for the bound variable."""
        return _instantiate_binder(self, element)

    @cached_property
    def opened_form(self) -> tuple[Var, Term, Term]:
        """A free variable, and the guard and body instantiated with it. The variable is cached, so it is not fresh."""
        variable = Var(self.range)
        return variable, *self.instantiate_body(variable)


@lru_cache(maxsize=16384)
def _instantiate_binder(binder: Binder, element: Term) -> tuple[Term, Term]:
    guard = _instantiate_bound_variable(binder.raw_guard, element, 0)
    return guard, _instantiate_bound_variable(binder.raw_body, element, 0)


def _instantiate_bound_variable(term: Term, element: Term, level: int) -> Term:
    """Substitute `element` for the bound variable whose de Bruijn index in `term` is `level`."""
    if term.loose_bound_range <= level:
        return term
    if isinstance(term, BoundVar):
        return element if term.index == level else term
    level += isinstance(term, Binder)
    return term.replace_children(tuple([_instantiate_bound_variable(child, element, level) for child in term.children]))


def substitute_variables(term: Term, values: Mapping[Var, Term]) -> Term:
    if term.free_variables.isdisjoint(values):
        return term
    if isinstance(term, Var):
        return values[term]
    return term.replace_children(tuple([substitute_variables(child, values) for child in term.children]))


def iter_subterms(term: Term) -> Iterator[Term]:
    """Yield `term` and its subterms in pre-order, with binders in `opened_form`."""
    yield term
    for child in term.opened_form[1:] if isinstance(term, Binder) else term.children:
        yield from iter_subterms(child)


@dataclass(frozen=True)
class Lambda:
    """A term `body` abstracted over `params`. Calling it substitutes the arguments."""

    params: tuple[Var, ...]
    body: Term

    def __call__(self, *args: Term) -> Term:
        return _apply_lambda(self.params, self.body, args)


@lru_cache(maxsize=16384)
def _apply_lambda(params: tuple[Var, ...], body: Term, args: tuple[Term, ...]) -> Term:
    return substitute_variables(body, dict(zip(params, args, strict=True)))


class Role(StrEnum):
    """The purpose of a variable. Roles guide generation and display; only conditions determine instance validity."""

    OFFERS = "offers"  # (state, action) -> Boolean: whether the action is enabled
    REWARD = "reward"  # (task?, state, action) -> number
    TRANSITION = "transition"  # (task?, state, action, state) -> number; depends on (offers, reward, discount)
    DISCOUNT = "discount"
    PARTITION = "partition"  # state -> block, onto; `support`, if any, is the relation whose classes are the blocks
    WEIGHTS = "weights"  # (block, action?, state) -> number: a distribution over the block; depends on (partition,)
    DISTRIBUTION = "distribution"  # like transitions and weights: over its last parameter, within `support`
    POLICY = "policy"  # a map whose every (source, target) pair is in `support`
    TABLE = "table"  # any other table, including a scalar


KERNEL_ROLES = (Role.TRANSITION, Role.WEIGHTS, Role.DISTRIBUTION)  # distributions over the last parameter


class Display(Enum):
    """How the printers introduce a variable whose role is `TABLE`."""

    SIGNATURE = auto()  # its type and condition, with its meaning
    BARE_SIGNATURE = auto()  # its type and condition, which say all that its meaning does
    CONDITION = auto()  # its condition alone
    MEANING = auto()  # its name and meaning alone


@dataclass(eq=False, repr=False)
class Symbol:
    """A variable of a claim, or a quantity: a function of the variables, defined by an equation or a procedure.

    `domain`, `equation` and `support` reference only symbols with a lower `serial`, except that `equation` may
    reference the symbol itself.
    """

    name: str
    params: tuple[Var, ...]
    sort: Sort
    meaning: str = ""
    domain: Term = TRUE  # a formula over `params`: where the symbol is defined
    equation: Term | None = None  # a term over `params`: the definition of a quantity
    procedure: Callable[[Any], Any] | None = None  # instead of `equation`: instance -> the complete table
    condition: Term = TRUE  # a closed formula that every instance satisfies, such as rows summing to 1
    role: Role = Role.TABLE
    display: Display = field(default=Display.SIGNATURE, kw_only=True)
    support: Lambda | None = None
    dependencies: tuple[Symbol, ...] = ()  # symbols included with this one even if no term references them
    serial: int = field(default_factory=lambda: next(_SERIALS))
    requirements: tuple[Term, ...] = ()  # closed, and true or undefined: premises of each statement that uses it

    def __repr__(self) -> str:
        return self.name

    @property
    def is_variable(self) -> bool:
        return self.equation is None and self.procedure is None

    @property
    def is_recursive(self) -> bool:
        return self.equation is not None and self in self.equation.symbols

    def instantiate_domain(self, *args: Term) -> Term:
        return Lambda(self.params, self.domain)(*args)

    def instantiate_equation(self, *args: Term) -> Term:
        assert self.equation is not None
        return Lambda(self.params, self.equation)(*args)
