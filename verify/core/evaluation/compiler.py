"""Compilation of terms to cached Python functions of an instance.

The source consists only of the templates below and generated identifiers. Numbers, symbols and sorts are passed as
objects, so no text from a claim or a witness file is executed. Binders compile to `for` loops, which on small sets
take half the time of comprehensions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import count, cycle
from math import ceil, floor
from types import CodeType
from typing import Any

from verify.core.evaluation import values
from verify.core.numbers.enclosure import exp, find_maximum, find_minimum, ln, sqrt
from verify.core.numbers.rationals import ONE, ZERO
from verify.core.terms.contraction import BellmanForm, count_index_parameters
from verify.core.terms.terms import (
    PROGRAM_KINDS,
    TRUE,
    Binder,
    BinderKind,
    Call,
    Const,
    FunctionSort,
    Op,
    Operator,
    Sort,
    Symbol,
    Term,
    Var,
)

CompiledFunction = Callable[..., Any]


def _check_size(code: str) -> str:
    """Wrap an expression in a size check. `__sizeof__` bounds the length at a quarter of the cost of measuring it."""
    return f"(n if (n := {code}).__sizeof__() < {values.LARGE_NUMBER_BITS // 8} else instance.charge_number(n))"


_OPERATIONS = frozendict(
    {
        Operator.ADD: _check_size("{} + {}"),
        Operator.SUB: _check_size("{} - {}"),
        Operator.MUL: _check_size("{} * {}"),
        Operator.DIV: _check_size("ONE * {} / {}"),  # int / int would be a float
        Operator.POW: "instance.charge_number(power({}, {}))",
        Operator.MAX: "max({}, {})",
        Operator.MIN: "min({}, {})",
        Operator.NEG: _check_size("-{}"),
        Operator.ABS: _check_size("{}.__abs__()"),  # abs(...) would nest more parentheses than Python allows
        Operator.CEIL: "instance.charge_number(ONE * ceil({}))",
        Operator.FLOOR: "instance.charge_number(ONE * floor({}))",
        Operator.EXP: "exp({})",
        Operator.LN: "ln({})",
        Operator.SQRT: "sqrt({})",
        Operator.INDEX: "(ONE * index({}))",
        Operator.EQ: "({} == {})",
        Operator.LE: "({} <= {})",
        Operator.LT: "({} < {})",
        Operator.NOT: "(not {})",
        Operator.IMPLIES: "(not {} or {})",
        Operator.ITE: "({1} if {0} else {2})",
        Operator.APPLY: "{}[{}]",
    }
)
# What a binder starts with, does with the value of its body, and ends with. Its result is in {0}.
_BINDERS = frozendict(
    {
        BinderKind.FORALL: ("True", "if not {1}: {0} = False; break", "{0}"),
        BinderKind.EXISTS: ("False", "if {1}: {0} = True; break", "{0}"),
        BinderKind.SUM: ("ZERO", "{0} = " + _check_size("{0} + {1}"), "{0}"),
        BinderKind.AVG: ("ZERO", "{0} = " + _check_size("{0} + {2} * {1}"), "{0}"),
        BinderKind.MAX: ("[]", "{0}.append({1})", "(max(*{0}) if {0} else EMPTY)"),
        BinderKind.MIN: ("[]", "{0}.append({1})", "(min(*{0}) if {0} else EMPTY)"),
        BinderKind.MAP: ("[]", "{0}.append(index({1}))", "tuple({0})"),
    }
)
_RUNTIME_GLOBALS = {
    "ONE": ONE,
    "ZERO": ZERO,
    "EMPTY": values.EMPTY_EXTREMUM,
    "OUTSIDE": values.OUT_OF_DOMAIN,
    "ceil": ceil,
    "elements": values.enumerate_elements,
    "exp": exp,
    "floor": floor,
    "index": int,
    "ln": ln,
    "max": find_maximum,
    "min": find_minimum,
    "power": values.compute_power,
    "sqrt": sqrt,
    "step": values.find_step,
}
MAX_LOOPS = 8  # Python allows at most 20 nested loops per function, so deeper subterms are compiled separately
_SMALL_TERM_SIZE = 3  # in nodes; caching a term of at most this size is no faster than recomputing it


@lru_cache(maxsize=4096)
def compile_term(term: Term, params: tuple[Var, ...] = ()) -> CompiledFunction:
    """Return a function (instance, *values of `params`) -> value, or `Undefined`. It may raise ArithmeticError."""
    generator = _CodeGenerator(params)
    return generator.build_function(generator.emit_term(term))


@lru_cache(maxsize=4096)
def compile_table(symbol: Symbol, term: Term, extra_index_count: int = 0) -> CompiledFunction:
    """Return a function (instance, *index) -> nested lists of `term` over the remaining parameters of `symbol`."""
    index_length = count_index_parameters(symbol) + extra_index_count
    return _compile_table(symbol.params[:index_length], symbol.params[index_length:], symbol.domain, term)


def _compile_table(index: tuple[Var, ...], params: tuple[Var, ...], domain: Term, entry: Term) -> CompiledFunction:
    if len(params) > MAX_LOOPS:
        compute_row, sort = _compile_table((*index, params[0]), params[1:], domain, entry), params[0].sort
        return lambda instance, *index_values: [
            compute_row(instance, *index_values, i) for i in values.enumerate_elements(sort, instance)
        ]
    generator = _CodeGenerator(index)
    return generator.build_function(generator.emit_table(params, domain, entry))


@lru_cache(maxsize=1024)
def compile_choices(form: BellmanForm, index: tuple[Var, ...]) -> CompiledFunction:
    """Return a function (instance, *index) -> the choices and the discount of the MDP that `form` describes."""
    generator = _CodeGenerator(index)
    choices = generator.emit_local("[]")
    with generator.emit_loop(form.state), ExitStack() as action_scope:
        enabled_actions = generator.emit_local("{}")
        generator.emit_line(f"{choices}.append({enabled_actions})")
        action = (
            "0" if form.action is None else action_scope.enter_context(generator.emit_loop(form.action, form.enabled))
        )
        row = generator.emit_local("[]")
        with generator.emit_weighted_loop(form.successor, form.probability) as weight_name:
            generator.emit_line(f"{row}.append(({generator.emit_term(form.successor)}, {weight_name}))")
        generator.emit_line(f"{enabled_actions}[{action}] = ONE * {generator.emit_term(form.reward)}, {row}")
    return generator.build_function(f"{choices}, ONE * {generator.emit_term(form.discount)}")


@lru_cache(maxsize=4096)
def compile_listing(
    terms: tuple[Term, ...], scopes: tuple[Term, ...], params: tuple[Var, ...] = ()
) -> CompiledFunction:
    """Return a function (instance, *`params`) -> the values of `terms` at each assignment that `scopes` allows.

    Each item of `scopes` is a variable to iterate over or a formula to filter by.
    """
    generator = _CodeGenerator(params)
    generator.emit_listing(terms, scopes, rows := generator.emit_local("[]"))
    return generator.build_function(rows)


@lru_cache(maxsize=4096)
def _compile_source(source: str) -> CodeType:
    """Terms of the same shape have the same source, whatever their symbols and constants."""
    return compile(source, "<string>", "exec")


class _CodeGenerator:
    """Generates one function. `emit_term` emits the statements that a term requires and returns its expression."""

    def __init__(self, params: tuple[Var, ...]) -> None:
        self._names: dict[object, str] = {}
        self._objects: dict[str, object] = {}
        self._preamble: dict[str, str] = {}
        self._lines: list[str] = []
        self._serials, self._depth, self._loops = count(), 0, 0
        self._params = [self.emit_term(param) for param in params]

    def build_function(self, code: str) -> CompiledFunction:
        lines = [*(f"{name} = {value}" for name, value in self._preamble.items()), *self._lines, f"return {code}"]
        namespace: dict[str, Any] = {**_RUNTIME_GLOBALS, **self._objects}
        header = f"def compiled({', '.join(['instance', *self._params])}):"
        exec(_compile_source("\n ".join([header, *lines])), namespace)
        compiled: CompiledFunction = namespace["compiled"]
        return compiled

    def emit_line(self, line: str) -> None:
        self._lines.append(" " * self._depth + line)

    def emit_local(self, code: str) -> str:
        name = self._create_identifier()
        self.emit_line(f"{name} = {code}")
        return name

    def emit_term(self, term: Term) -> str:
        if term.binder_sorts and self._depth >= MAX_LOOPS:
            return self._generate_call(compile_term(term, params := _sort_variables(term.free_variables)), params)
        if self._loops and not term.free_variables and term.size > _SMALL_TERM_SIZE:
            return self._emit_loop_invariant(term)
        return self._generate_expression(term)

    def _generate_expression(self, term: Term) -> str:
        match term:
            case Var():
                return self._get_identifier(term)
            case Const(value=value):
                return self._register_constant(term, value)
            case Call(symbol=symbol, args=args):
                return self._generate_lookup(symbol, args)
            case Op(name=Operator.AND | Operator.OR | Operator.IMPLIES | Operator.ITE as name, args=args) if any(
                arg.binder_sorts for arg in args[1:]
            ):
                return self._emit_short_circuit(name, args)
            case Op(name=Operator.AND | Operator.OR as name, args=args):
                return "(" + f" {name} ".join(map(self.emit_term, args)) + ")"
            case Op(name=Operator.STEP, args=(number,)):
                return f"step({self.emit_term(number)}, instance[{self._register_constant(term.sort, term.sort)}])"
            case Binder(kind=kind) if kind in PROGRAM_KINDS:
                params = _sort_variables(term.free_variables)
                return self._generate_call(lambda instance, *args: instance.solve_program(term, params, args), params)
            case Op(name=name, args=args):
                return _OPERATIONS[name].format(*map(self.emit_term, args))
        assert isinstance(term, Binder)
        variable, guard, body = term.opened_form
        start, step, end = _BINDERS[term.kind]
        result = self.emit_local(start)
        with (self.emit_weighted_loop if term.kind == BinderKind.AVG else self.emit_loop)(
            variable, guard
        ) as weight_name:
            self.emit_line(step.format(result, self.emit_term(body), weight_name))
        return end.format(result)

    def _emit_short_circuit(self, name: str, args: tuple[Term, ...]) -> str:
        """Emit a short-circuit operation: the statements of an operand run only if its value is required."""
        first = self.emit_term(args[0])
        result = self.emit_local(f"not {first}" if name == Operator.IMPLIES else first)
        tests = (
            [f"if {result}:", "else:"]
            if name == Operator.ITE
            else [f"if {'' if name == Operator.AND else 'not '}{result}:"]
        )
        for test, arg in zip(cycle(tests), args[1:]):
            with self._emit_block(test):
                self.emit_line(f"{result} = {self.emit_term(arg)}")
        return result

    def _emit_loop_invariant(self, term: Term) -> str:
        """Return an expression that computes the loop-invariant `term` on first use and caches it."""
        cache_name = self._hoist_to_preamble((term, "cached"), "None")
        code = self._generate_call(compile_term(term), ())
        return f"({cache_name} if {cache_name} is not None else ({cache_name} := {code}))"

    def emit_table(self, params: tuple[Var, ...], domain: Term, entry: Term) -> str:
        if not params and domain is TRUE:
            return self.emit_term(entry)
        if not params:
            value = self.emit_local("OUTSIDE")
            with self._emit_block(f"if {self.emit_term(domain)}:"):
                self.emit_line(f"{value} = {self.emit_term(entry)}")
            return value
        rows = self.emit_local("[]")
        with self.emit_loop(params[0]):
            self.emit_line(f"{rows}.append({self.emit_table(params[1:], domain, entry)})")
        return rows

    def emit_listing(self, terms: tuple[Term, ...], scopes: tuple[Term, ...], rows: str) -> None:
        if not scopes:
            self.emit_line(f"{rows}.append(({''.join(f'{self.emit_term(term)}, ' for term in terms)}))")
        elif scopes[0] is TRUE:
            self.emit_listing(terms, scopes[1:], rows)
        else:
            with (
                self.emit_loop(scopes[0])
                if isinstance(scopes[0], Var)
                else self._emit_block(f"if {self.emit_term(scopes[0])}:")
            ):
                self.emit_listing(terms, scopes[1:], rows)

    @contextmanager
    def emit_loop(self, variable: Var, guard: Term = TRUE) -> Iterator[str]:
        with (
            self._bind_variable(variable) as name,
            self._emit_block(f"for {name} in {self._generate_elements(variable.sort)}:"),
        ):
            if guard is not TRUE:
                self.emit_line(f"if not {self.emit_term(guard)}: continue")
            yield name

    @contextmanager
    def emit_weighted_loop(self, variable: Var, weight: Term) -> Iterator[str]:
        """Emit a loop over the elements whose `weight` is not 0, and yield the identifier of the weight."""
        row = None
        if isinstance(weight, Call) and len(weight.args) > count_index_parameters(weight.symbol):
            *leading, last = weight.args
            if last is variable and not any(variable in arg.free_variables for arg in leading):
                row = self.emit_local(self._generate_lookup(weight.symbol, leading))
        with self.emit_loop(variable) as element:
            weight_name = self.emit_local(f"{row}[{element}]" if row else self.emit_term(weight))
            self.emit_line(f"if not {weight_name}: continue")
            yield weight_name

    @contextmanager
    def _emit_block(self, header: str) -> Iterator[None]:
        self.emit_line(header)
        self._depth += 1
        yield
        self._depth -= 1

    @contextmanager
    def _bind_variable(self, variable: Var) -> Iterator[str]:
        """Give `variable` a fresh identifier within a loop, since it may also be free outside the loop."""
        outer_name = self._get_identifier(variable)
        self._names[variable] = self._create_identifier()
        self._loops += 1
        yield self._names[variable]
        self._loops -= 1
        self._names[variable] = outer_name

    def _generate_call(self, function: CompiledFunction, params: Sequence[Var]) -> str:
        return f"{self._register_constant(function, function)}({', '.join(['instance', *map(self.emit_term, params)])})"

    def _generate_lookup(self, symbol: Symbol, args: Sequence[Term]) -> str:
        table = f"instance[{self._register_constant(symbol, symbol)}]"
        # A nullary quantity is looked up lazily: it may be expensive, and an earlier premise may short-circuit.
        if symbol.params or symbol.is_variable:
            table = self._hoist_to_preamble(symbol, table)
        return table + "".join(f"[{self.emit_term(arg)}]" for arg in args)

    def _generate_elements(self, sort: Sort) -> str:
        constant = self._register_constant(sort, sort)
        if isinstance(sort, FunctionSort):
            return f"elements({constant}, instance)"
        return self._hoist_to_preamble(sort, f"range(instance[{constant}])")

    def _hoist_to_preamble(self, key: object, code: str) -> str:
        name = f"{self._get_identifier(key)}_fetched"
        self._preamble[name] = code
        return name

    def _register_constant(self, key: object, value: object) -> str:
        self._objects[self._get_identifier(key)] = value
        return self._get_identifier(key)

    def _get_identifier(self, key: object) -> str:
        if key not in self._names:
            self._names[key] = self._create_identifier()
        return self._names[key]

    def _create_identifier(self) -> str:
        return f"x{next(self._serials)}"


def _sort_variables(variables: frozenset[Var]) -> tuple[Var, ...]:
    return tuple(sorted(variables, key=lambda variable: variable.serial))
