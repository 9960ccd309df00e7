import operator
import re
from fractions import Fraction

import pytest
from hypothesis import given as given_data
from hypothesis import settings
from hypothesis import strategies as st

from verify.core.numbers.rationals import mpq
from verify.core.terms import constructors
from verify.language import NonNegative, Setting, claim, exists, forall, given, parameter, predicate, table, total
from verify.logic.instances.instance import Instance
from verify.logic.printing.latex import escape_latex_text, format_latex_name
from verify.logic.printing.listing import render_definition_lines, render_statement_lines
from verify.logic.printing.render import to_latex, to_text
from verify.papers import load_catalogue

VALUES = {"x": mpq(3, 7), "y": mpq(-5, 2), "z": mpq(11)}
VARIABLES = {name: parameter(name).term for name in VALUES}


def build_operation_strategy(names, *arguments):
    return st.builds(constructors.make_op, st.sampled_from(names), *arguments)


NUMBERS = st.recursive(
    st.sampled_from([*VARIABLES.values(), *map(constructors.make_number, [2, -3, mpq(1, 2), mpq(-2, 3)])]),
    lambda inner: (
        build_operation_strategy(["add", "sub", "mul", "div"], inner, inner)
        | build_operation_strategy(["neg"], inner)
        | build_operation_strategy(["pow"], inner, st.sampled_from([2, -1]).map(constructors.make_number))
    ),
    max_leaves=6,
)
X = st.just(VARIABLES["x"])
FORMULAS = st.recursive(
    build_operation_strategy(["le", "lt", "eq"], NUMBERS, NUMBERS)
    | build_operation_strategy(
        ["and"], build_operation_strategy(["le", "lt"], NUMBERS, X), build_operation_strategy(["le", "lt"], X, NUMBERS)
    ),
    lambda inner: (
        build_operation_strategy(["and", "or", "implies", "eq"], inner, inner)
        | build_operation_strategy(["not"], inner)
    ),
    max_leaves=6,
)


def evaluate_with_python(text):
    """Evaluate `text` with Python's parser as the reference. A comma encodes ⇒ and ⇔, which have lowest precedence."""

    def apply_connective(left, connective=None, right=None):
        return connective(left, right) if connective else left

    code = re.sub(r"\d+", r"F(\g<0>)", f"({text})".replace("(", "group("))
    operator_translations = {
        "·": "*",
        "−": "-",
        "^": "**",
        "=": "==",
        "≤": "<=",
        "≥": ">=",
        "≠": "!=",
        "⇒": ",le,",
        "⇔": ",eq,",
    }
    names = {name: Fraction(str(value)) for name, value in VALUES.items()}
    return eval(
        code.translate(str.maketrans(operator_translations)),
        {"F": Fraction, "group": apply_connective, **vars(operator), **names},
    )


@settings(max_examples=400)
@given_data(NUMBERS | FORMULAS)
def test_rendered_text_evaluates_to_same_value(term):
    instance = Instance({variable.symbol: VALUES[name] for name, variable in VARIABLES.items()})
    try:
        value = instance.evaluate_term(term)
    except ArithmeticError:
        return
    assert str(evaluate_with_python(to_text(term))) == str(value)


@pytest.mark.parametrize("render", [to_text, to_latex])
def test_line_splitting_changes_only_whitespace(render):
    multiline_count = 0
    for statement in (catalogue_claim.statement for catalogue_claim in load_catalogue()):
        closed = [symbol.equation for symbol in statement.quantities if symbol.equation and not symbol.params]
        for formula in (*statement.conditions, *statement.premises, statement.conclusion, *closed):
            lines = render.render_lines(formula, {})
            multiline_count += len(lines) > 1
            assert "".join(line.formula for line in lines).replace(" ", "") == render(formula).replace(" ", "")
    assert multiline_count > 50


def test_statement_rendering_lists_all_variables_and_definitions():
    @claim("loss")
    def loss_claim(m: Setting, eps: NonNegative):
        return given(m.phi.q_star_within(eps)).then(forall(m.states, lambda s: m.loss(s) <= 2 * eps))

    assert render_statement_lines(loss_claim.statement) == [
        "For all (S, A, P, R, γ) with 0 ≤ γ < 1  — a finite MDP, whose states may offer different actions",
        "        eps ≥ 0",
        "        φ  — a partition of S",
        "        w  — weights within the blocks of φ",
        "        π_φ  — an optimal policy on S/φ",
        "     if φ is Q*-irrelevant up to eps",
        "   then ∀ s ∈ S: V*(s) − V[π_φ∘φ](s) ≤ 2·eps",
    ]
    heads = [line for line in render_definition_lines(loss_claim.statement) if not line.startswith(" ")]
    assert "  it is required that ∀ b ∈ S/φ: ∃ a ∈ A: offers_φ(b, a)" in render_definition_lines(loss_claim.statement)
    assert len(heads) == len(loss_claim.statement.symbols)
    assert "Q*(s, a) = R(s, a) + γ·E[t ~ P(s, a, ·)](V*(t))  — the optimal Q-value" in heads


def test_variable_rendering_includes_custom_condition():
    x = parameter("x", such_that=lambda x: x * x <= 2)
    assert "x·x ≤ 2" in render_statement_lines(given().then(x <= 2))[0]


def test_quantifiers_merge_only_without_intervening_guard():
    m = Setting()
    f = table("f", m.states)
    positive = m.states.where(lambda s: f(s) > 0)
    assert to_text(forall(m.states, positive, lambda s, t: s == t).term) == "∀ s, t ∈ S with f(t) > 0: s = t"
    assert to_text(forall(positive, m.states, lambda s, t: s == t).term) == "∀ s ∈ S with f(s) > 0: ∀ t ∈ S: s = t"
    assert to_text(forall(m.states, lambda s: exists(m.states, lambda t: s == t)).term) == "∀ s ∈ S: ∃ t ∈ S: s = t"


def test_bound_variable_does_not_shadow_parameter():
    m, s = Setting(), parameter("s")
    assert to_text(total(m.states, lambda state: s * m.V(state)).term) == "Σ[t ∈ S](s·V*(t))"


def test_name_with_connective_is_parenthesized():
    x = parameter("x")
    assert to_text((predicate("small or huge", x < 1) & (x > 0)).term) == "(small or huge) and x > 0"


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("V*_φ", r"{V^{*}_{{\varphi }}}"),
        ("eps", r"{\varepsilon }"),
        ("R′", "{R'}"),
        ("gamma", r"{\text{gamma}}"),
        ("50% off", r"\text{50\% off}"),
    ],
)
def test_latex_name_typesets_symbols(name, latex):
    assert format_latex_name(name) == latex


def test_latex_text_escapes_special_characters():
    assert escape_latex_text("\\a_$\n") == r"\textbackslash{}a\_\$U+000A"
