"""Rendering of terms and statements as text and LaTeX, from the same syntax tree that is verified."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count, groupby
from typing import NamedTuple

from verify.core.terms.statement import Statement
from verify.core.terms.terms import (
    BOOL,
    QUANTIFIED_PARTITION_NAME,
    REAL,
    TRUE,
    Binder,
    BinderKind,
    Call,
    Const,
    Display,
    FunctionSort,
    Op,
    Operator,
    Role,
    SimplexSort,
    Sort,
    Symbol,
    Term,
    Var,
)
from verify.logic.printing.latex import format_latex_math_text, format_latex_name
from verify.logic.printing.notation import (
    AND,
    ATOM,
    BINDER,
    BINDERS,
    NOT,
    OPERATIONS,
    POWER,
    PRODUCT,
    SUM,
    Notation,
    Precedence,
)

VariableNames = Mapping[Var, str]

LINE_WIDTH = 72  # in characters; a longer formula is split into several lines
_MAX_SUBSCRIPT_LENGTH = 8  # in nodes; a larger guard is rendered inline instead of as a subscript
_LETTERS = {"state": "stuv", "action": "a", "block": "bc", "task": "k", "element": "xyz"}
_LETTERS |= {"step": "kj", "distribution": "pq"}


class FormulaLine(NamedTuple):
    formula: str
    depth: int = 0
    lead: str = ""  # a plain-text prefix
    gloss: str = ""  # a plain-text annotation after the formula


@dataclass(frozen=True)
class Renderer:
    latex: bool = False

    def __call__(self, term: Term, names: VariableNames | None = None) -> str:
        """Render `term`. `names` gives the names of free variables; the others get generated names."""
        scope = dict(names or {})
        for variable in sorted(term.free_variables - scope.keys(), key=lambda variable: variable.serial):
            scope = _extend_names(scope, variable, term)
        return self._render_term(term, scope, BINDER)

    def render_name(self, name: str) -> str:
        return format_latex_name(name) if self.latex else name

    def render_element(self, variable: Var, guard: Term, names: VariableNames) -> str:
        """Render `variable` with its sort and `guard`, such as "s ∈ S with G"."""
        condition = "" if guard is TRUE else self._render_text(" with ") + self(guard, names)
        return (
            self.render_name(names[variable])
            + self._select_format(" ∈ ", r" \in ")
            + self._render_sort(variable.sort)
            + condition
        )

    def render_definition(self, symbol: Symbol) -> str:
        """Render the equation and the domain of `symbol` on one line."""
        return self._render_text(" ").join(line.formula for line in self.render_symbol_details(symbol))

    def render_symbol_details(self, symbol: Symbol) -> list[FormulaLine]:
        """Render a quantity's definition, or a variable's type and condition. `symbol.meaning` is on the first line."""
        if symbol.equation is None:
            condition = [] if symbol.condition is TRUE else self.render_lines(symbol.condition, {}, 1)
            annotation = symbol.meaning + (", computed by a Python procedure" if symbol.procedure else "")
            return [FormulaLine(self._render_signature(symbol), gloss=annotation), *condition]
        names: VariableNames = {}
        for param in symbol.params:
            names = _extend_names(names, param, symbol.equation)
        head = self._render_call(symbol, symbol.params, names) + (
            self._select_format(" :⇔", r" \;{:}{\Leftrightarrow}") if symbol.sort is BOOL else " ="
        )
        body = self.render_lines(symbol.equation, names, 1)
        constraint_lines = (
            [] if symbol.domain is TRUE else [FormulaLine(self._render_text("where ") + self(symbol.domain, names), 1)]
        )
        if symbol.condition is not TRUE:
            constraint_lines.append(FormulaLine(self._render_text("it is required that ") + self(symbol.condition), 1))
        if symbol.sort is not BOOL:
            return [FormulaLine(f"{head} {body[0].formula}", gloss=symbol.meaning), *constraint_lines]
        return [FormulaLine(head, gloss=symbol.meaning), *body, *constraint_lines]

    def render_statement(self, statement: Statement) -> list[FormulaLine]:
        """Render the variables, premises and conclusion of `statement`, without unfolding definitions."""
        keywords = ("For some", "with", "we have") if statement.existential else ("For all", "if", "then")
        lines = [
            line._replace(lead="" if i else keywords[0]) for i, line in enumerate(self._render_variables(statement))
        ]
        formulas = [(Operator.AND if i else keywords[1], premise) for i, premise in enumerate(statement.premises)]
        for prefix, formula in [*formulas, (keywords[2] if formulas else "we have", statement.conclusion)]:
            first, *rest = self.render_lines(formula, {})
            lines += [first._replace(lead=prefix), *rest]
        return lines

    def render_lines(
        self, term: Term, names: VariableNames, depth: int = 0, min_precedence: Precedence = BINDER
    ) -> list[FormulaLine]:
        """Split a long `term` at quantifiers and connectives. The concatenated lines equal the single-line form."""
        lines: list[FormulaLine] = []
        is_long = term.sort is BOOL and len(to_text._render_term(term, names, BINDER)) > LINE_WIDTH
        if is_long and isinstance(term, Binder):
            precedence, (scope, body, inner) = BINDER, self._render_scope(term, names)
            opening = self._select_template(BINDERS[term.kind]).format(scope, "").rstrip()
            lines = [FormulaLine(opening, depth), *self.render_lines(body, inner, depth + 1)]
        elif (
            is_long
            and isinstance(term, Op)
            and term.name in (Operator.AND, Operator.OR, Operator.IMPLIES)
            and not _is_chain(term)
        ):
            precedence = OPERATIONS[term.name].precedence
            connective = self._select_template(OPERATIONS[term.name]).format("", "").lstrip()
            for i, arg in enumerate(term.args):
                first, *rest = self.render_lines(arg, names, depth + (i > 0 and precedence < min_precedence), NOT)
                lines += [first._replace(formula=(connective if i else "") + first.formula), *rest]
        else:
            return [FormulaLine(self._render_term(term, names, min_precedence), depth)]
        if precedence < min_precedence:
            lines[0] = lines[0]._replace(formula="(" + lines[0].formula)
            lines[-1] = lines[-1]._replace(formula=lines[-1].formula + ")")
        return lines

    def _render_variables(self, statement: Statement) -> Iterator[FormulaLine]:
        """Render each MDP as one tuple, then the other variables. One without a role is shown with its condition."""
        rendered_symbols: set[Symbol] = set()
        for model in statement.models:
            *tasks, states, actions = (param.sort for param in model.reward.params)
            parts = [self._render_sort(states), self._render_sort(actions)]
            parts += [self.render_name(part.name) for part in (model.transition, model.reward, model.discount)]
            constraints = [part.condition for part in (model.discount, model.reward) if part.condition is not TRUE]
            formula = f"({', '.join(parts)})" + "".join(
                self._render_text(" and " if i else " with ") + self._render_term(constraint, {}, AND)
                for i, constraint in enumerate(constraints)
            )
            task_suffix = f" for each task in {tasks[0].name}" if tasks else ""
            yield FormulaLine(formula, gloss=f"a finite MDP{task_suffix}, whose states may offer different actions")
            rendered_symbols.update(model)
        for symbol in (symbol for symbol in statement.variables if symbol not in rendered_symbols):
            if symbol.role is not Role.TABLE and symbol.meaning:
                is_plain = symbol.role in (Role.PARTITION, Role.WEIGHTS, Role.POLICY)
                yield FormulaLine(
                    self.render_name(symbol.name) if is_plain else self._render_signature(symbol), gloss=symbol.meaning
                )
            elif symbol.display is Display.MEANING:
                yield FormulaLine(self.render_name(symbol.name), gloss=symbol.meaning)
            elif symbol.display is Display.CONDITION and symbol.condition is not TRUE:
                yield FormulaLine(self(symbol.condition))
            else:
                condition = "" if symbol.condition is TRUE else self._render_text(" with ") + self(symbol.condition)
                is_generic = symbol.display is not Display.SIGNATURE
                yield FormulaLine(
                    self._render_signature(symbol) + condition, gloss="" if is_generic else symbol.meaning
                )

    def _render_signature(self, symbol: Symbol) -> str:
        if not symbol.params:
            return self.render_name(symbol.name) + self._select_format(" ∈ ", r" \in ") + self._render_sort(symbol.sort)
        parameter_sorts = self._select_format(" × ", r" \times ").join(
            self._render_sort(param.sort) for param in symbol.params
        )
        return (
            self.render_name(symbol.name)
            + self._render_text(": ")
            + parameter_sorts
            + self._select_format(" → ", r" \to ")
            + self._render_sort(symbol.sort)
        )

    def _render_term(self, term: Term, names: VariableNames, min_precedence: Precedence) -> str:
        precedence, text = self._render_unparenthesized_term(term, names)
        if precedence >= min_precedence:
            return text
        return rf"\left({text}\right)" if self.latex and term.sort is REAL and "frac" in text else f"({text})"

    def _render_unparenthesized_term(self, term: Term, names: VariableNames) -> tuple[Precedence, str]:
        match term:
            case Var():
                return ATOM, self.render_name(names[term])
            case Const(value=bool(truth)):
                return ATOM, self.render_name(str(truth).lower())
            case Const(value=value):
                magnitude, is_integer = abs(value), value.denominator == 1
                text = (
                    str(magnitude)
                    if is_integer
                    else self._select_format(
                        str(magnitude), rf"\frac{{{magnitude.numerator}}}{{{magnitude.denominator}}}"
                    )
                )
                return (
                    (SUM, self._select_format("−", "-") + text)
                    if value < 0
                    else (ATOM if is_integer else PRODUCT, text)
                )
            case Call(symbol=symbol, args=args):
                words = set(symbol.name.split())  # a name that contains a connective requires parentheses
                precedence = (
                    ATOM
                    if len(words) < 2
                    else BINDER
                    if words & {Operator.AND, Operator.OR, Operator.NOT, "with"}
                    else NOT
                )
                return precedence, self._render_call(symbol, args, names)
            case Op(name=Operator.INDEX | Operator.STEP, args=(inner,)):  # a step is written as its number
                return self._render_unparenthesized_term(inner, names)
            case Op(name=Operator.MASS, args=args):
                distribution, *elements = (self._render_term(arg, names, BINDER) for arg in args)
                return ATOM, f"{distribution}({', '.join(elements)})"
            case Op():
                return self._render_operation(term, names)
        assert isinstance(term, Binder)
        return self._render_binder(term, names)

    def _render_call(self, symbol: Symbol, args: tuple[Term, ...], names: VariableNames) -> str:
        maps = [self._render_term(arg, names, BINDER) for arg in args if isinstance(arg.sort, FunctionSort)]
        others = [self._render_term(arg, names, BINDER) for arg in args if not isinstance(arg.sort, FunctionSort)]
        text = self.render_name(symbol.name)
        if maps and symbol.name.startswith(f"{QUANTIFIED_PARTITION_NAME} "):  # a predicate of a quantified partition
            text = maps.pop(0) + self.render_name(symbol.name.removeprefix(QUANTIFIED_PARTITION_NAME))
        if maps:
            text = self._select_format("{}[{}]", "{{{}}}^{{{}}}").format(text, ", ".join(maps))
        return text + (f"({', '.join(others)})" if others else "")

    def _render_operation(self, term: Op, names: VariableNames) -> tuple[Precedence, str]:
        name, args = normalize_operation(term)
        notation = OPERATIONS[name]
        precedence, operand_precedences, template = (
            notation.precedence,
            notation.operand_precedences,
            self._select_template(notation),
        )
        if _is_chain(term):
            lower, upper = term.args
            assert isinstance(lower, Op)
            start = self._select_template(OPERATIONS[lower.name]).format(
                self._render_term(lower.args[0], names, SUM), ""
            )
            return precedence, start + self._render_term(upper, names, NOT)
        if name in (Operator.AND, Operator.OR):
            return precedence, template.format("", "").join(self._render_term(arg, names, NOT) for arg in args)
        if self.latex and name in (Operator.DIV, Operator.POW):
            precedence, operand_precedences = POWER, (BINDER if name == Operator.DIV else ATOM, BINDER)
        return precedence, template.format(
            *(self._render_term(arg, names, n) for arg, n in zip(args, operand_precedences, strict=True))
        )

    def _render_binder(self, binder: Binder, names: VariableNames) -> tuple[Precedence, str]:
        variable, guard, body = binder.opened_form
        kind: str = binder.kind
        match kind, body:
            case BinderKind.MAP, Op(
                name=Operator.APPLY, args=(outer, Call(symbol=inner, args=(Var() as argument,)))
            ) if argument is variable and variable not in outer.free_variables:
                return POWER, self._render_term(outer, names, ATOM) + self._select_format(
                    "∘", r" \circ "
                ) + self.render_name(inner.name)
            case BinderKind.SUM, Const(value=1):
                if guard is TRUE:
                    return ATOM, self._select_template(OPERATIONS[Operator.ABS]).format(self._render_sort(binder.range))
                kind = "count"
        scope, body, names = self._render_scope(binder, names)
        if self.latex and binder.sort is REAL and kind != "count" and guard.size > _MAX_SUBSCRIPT_LENGTH:
            sign = "mathbb{E}" if kind == BinderKind.AVG else kind.removesuffix("imize")
            return ATOM, rf"\{sign}({self._render_term(body, names, BINDER)}\text{{ for }}{scope})"
        return BINDERS[kind].precedence, self._select_template(BINDERS[kind]).format(
            scope, self._render_term(body, names, BINDER)
        )

    def _render_scope(self, binder: Binder, names: VariableNames) -> tuple[str, Term, VariableNames]:
        """Return the rendered range of `binder`, its body, and the names in scope. Consecutive quantifiers merge."""
        variable, guard, body = binder.opened_form
        variables, names = [variable], _extend_names(names, variable, binder)
        if binder.kind == BinderKind.FEASIBLE:
            return self.render_element(variable, TRUE, names), guard, names
        while guard is TRUE and binder.sort is BOOL and isinstance(body, Binder) and body.kind == binder.kind:
            variable, guard, body = body.opened_form
            variables, names = [*variables, variable], _extend_names(names, variable, binder)
        if binder.kind == BinderKind.AVG and isinstance(guard, Call) and guard.args[-1:] == (variable,):
            row = self._render_term(guard, {**names, variable: "·"}, BINDER)
            return self.render_name(names[variable]) + self._select_format(" ~ ", r" \sim ") + row, body, names
        scope = ", ".join(
            ", ".join(self.render_name(names[member]) for member in group)
            + self._select_format(" ∈ ", r" \in ")
            + self._render_sort(sort)
            for sort, group in groupby(variables, key=lambda member: member.sort)
        )
        if guard is not TRUE:
            scope += self._render_text(
                " with weight " if binder.kind == BinderKind.AVG else " with "
            ) + self._render_term(guard, names, AND)
        return scope, body, names

    def _render_sort(self, sort: Sort) -> str:
        if isinstance(sort, FunctionSort):
            return (
                "("
                + self._render_sort(sort.source)
                + self._select_format(" → ", r" \to ")
                + self._render_sort(sort.target)
                + ")"
            )
        if isinstance(sort, SimplexSort):
            product = self._select_format(" × ", r" \times ").join(map(self._render_sort, sort.sorts))
            return self._select_format("Δ", r"\Delta ") + f"({product})"
        if sort.name.startswith("0…") and sort.kind == "step":
            last = self.render_name(sort.name.removeprefix("0…"))
            return self._select_format(f"{{0, …, {last}}}", rf"\{{0, \dots, {last}\}}")
        if sort is REAL:
            return self._select_format("ℝ", r"\mathbb{R}")
        return (
            self._render_text("{true, false}")
            if sort is BOOL
            else "/".join(map(self.render_name, sort.name.split("/")))
        )

    def _select_template(self, notation: Notation) -> str:
        return self._select_format(notation.text, notation.latex)

    def _render_text(self, text: str) -> str:
        return format_latex_math_text(text) if self.latex else text

    def _select_format(self, text: str, latex: str) -> str:
        return latex if self.latex else text


def _is_chain(term: Op) -> bool:
    """Return whether `term` is "x ≤ y and y < z", which is rendered as x ≤ y < z."""
    match term:
        case Op(
            name=Operator.AND,
            args=(
                Op(name=Operator.LE | Operator.LT, args=(_, middle)),
                Op(name=Operator.LE | Operator.LT, args=(next_left, _)),
            ),
        ):
            return middle is next_left and not isinstance(middle, Const)
    return False


def _extend_names(names: VariableNames, variable: Var, enclosing_term: Term) -> dict[Var, str]:
    return {
        **names,
        variable: choose_variable_name(variable.sort, {*names.values(), *(s.name for s in enclosing_term.symbols)}),
    }


def choose_variable_name(sort: Sort, used_names: set[str]) -> str:
    letters = _LETTERS.get(sort.kind, "xyz")
    if isinstance(sort, FunctionSort):
        letters = "πρ" if sort.target.kind == "action" else "fgh"
    candidates = chain.from_iterable((letter + "′" * primes for letter in letters) for primes in count())
    return next(name for name in candidates if name not in used_names)


def normalize_operation(term: Op) -> tuple[str, tuple[Term, ...]]:
    """Return the conventional operator name and operands of `term`, such as x ≥ 0 for 0 ≤ x."""
    match term:
        case Op(name=Operator.LE | Operator.LT, args=(Const() as left, right)):
            return "g" + term.name[1], (right, left)
        case Op(name=Operator.NOT, args=(Op(name=Operator.EQ, args=(left, right)),)) if left.sort is not BOOL:
            return "ne", (left, right)
        case Op(name=Operator.EQ, args=(left, _)) if left.sort is BOOL:
            return "iff", term.args
        case Op(name=Operator.ITE, args=(test, Const(value=1) as one, Const(value=0))) if one.sort is not BOOL:
            return "indicator", (test,)
    return term.name, term.args


to_text, to_latex = Renderer(), Renderer(latex=True)
