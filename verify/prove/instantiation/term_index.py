"""The terms that a search has seen, up to the equalities of its current model, and the instances that they suggest."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from verify.core.proof.smtlib import abstract_binder
from verify.core.terms.constructors import is_finite
from verify.core.terms.terms import (
    BOOL,
    REAL,
    TRUE,
    Binder,
    BinderKind,
    BoundVar,
    Call,
    Const,
    Op,
    Operator,
    Sort,
    Symbol,
    Term,
)
from verify.prove.instantiation.ground_solver import GroundSolver

MAX_NESTING = 3  # of functions such as φ and π in an element that a formula is instantiated with


class Trigger(NamedTuple):
    """A function that a quantified formula applies to its variable, and the other arguments that it knows."""

    head: Hashable
    position: int
    known_arguments: tuple[tuple[int, Term], ...]


def decompose_application(term: Term) -> tuple[Hashable, tuple[Term, ...]]:
    if isinstance(term, Binder):
        return abstract_binder(term)
    return term.symbol if isinstance(term, Call) else term.name if isinstance(term, Op) else term, term.children


def is_application(term: Term) -> bool:
    return isinstance(term, Call) or (isinstance(term, Op) and term.name == Operator.APPLY)


@lru_cache(maxsize=16384)
def _find_element_subterms(term: Term) -> tuple[Term, ...]:
    """The largest ones within the term."""
    found = (
        (part,) if is_finite(part.sort) and not part.loose_bound_range else _find_element_subterms(part)
        for part in term.children
    )
    return tuple(dict.fromkeys(element for elements in found for element in elements))


@lru_cache(maxsize=16384)
def compute_nesting_depth(term: Term) -> int:
    if isinstance(term, Binder) or not term.children:
        return 0
    return 1 + max(map(compute_nesting_depth, term.children))


@lru_cache(maxsize=16384)
def find_triggers(quantified: Binder) -> list[Trigger]:
    found: dict[Trigger, None] = {}

    def visit_term(term: Term, level: int) -> None:
        if term.loose_bound_range <= level:
            return
        if is_application(term):
            head, args = decompose_application(term)
            known = tuple((i, arg) for i, arg in enumerate(args) if not arg.loose_bound_range)
            for argument_index, arg in enumerate(args):
                if isinstance(arg, BoundVar) and arg.index == level:
                    found[Trigger(head, argument_index, known)] = None
        for child in term.children:
            visit_term(child, level + isinstance(term, Binder))

    # "All states outside the block have no weight" is of use only for the weights that have come up.
    excludes = isinstance(quantified.raw_guard, Op) and quantified.raw_guard.name == Operator.NOT
    for part in quantified.children[excludes:]:
        visit_term(part, 0)
    # Likewise a fact about tables alone, such as that P sums to 1, is not instantiated for every enabled action.
    unguarded = [trigger for trigger in found if not (isinstance(trigger.head, Symbol) and trigger.head.sort is BOOL)]
    about_tables = any(isinstance(head, Symbol) and head.sort is REAL for head, _, _ in unguarded)
    return unguarded if about_tables and all(symbol.is_variable for symbol in quantified.symbols) else list(found)


@lru_cache(maxsize=16384)
def _build_instance_guard(quantified: Binder) -> Binder:
    """A binder whose two fields must hold at an element for the instance there to say anything."""
    body = quantified.raw_body
    condition = (
        body.args[0]
        if quantified.kind == BinderKind.FORALL and isinstance(body, Op) and body.name == Operator.IMPLIES
        else TRUE
    )
    return Binder(BinderKind.EXISTS, quantified.range, quantified.raw_guard, condition, BOOL)


class TermIndex:
    def __init__(self) -> None:
        self.ground_solver: GroundSolver | None = None
        self._generations: dict[Term, int] = {}
        self._terms: dict[Term, None] = {}
        self.skolem_sources: dict[Term, Binder] = {}
        self._live: dict[Term, bool] = {}
        self._registered_binders: dict[Binder, None] = {}
        self._reset_classes({})

    def _reset_classes(self, classes: dict[Term, Term]) -> None:
        self._classes = classes
        self._signatures: dict[Hashable, Term] = {}
        self._first_terms: dict[Hashable, Term] = {}
        self._seen: set[Term] = set()
        self.elements: dict[Sort, list[Term]] = defaultdict(list)
        self._applications: dict[Hashable, list[dict[int, Term]]] = defaultdict(list)
        self._listeners: dict[Hashable, list[tuple[Binder, Trigger]]] = defaultdict(list)
        self._listening: set[Term] = set()
        self.matches: list[tuple[Binder, Term]] = []  # for the search to take
        self.new_terms: list[Term] = []  # applications unlike any before, for the search to take

    def get_generation(self, term: Term, current_generation: int = 0) -> int:
        """Return the generation of `term`. A new term gets the maximum of `current_generation` and its elements'."""
        if term not in self._generations:
            inside = (self.get_generation(part) for part in _find_element_subterms(term))
            self._generations[term] = max(current_generation, max(inside, default=0))
        return self._generations[term]

    def is_live(self, term: Term) -> bool:
        """Return whether `term` is still relevant; a Skolem term is not once the model no longer needs it."""
        if term not in self._live:
            source = self.skolem_sources.get(term)
            if source is None:
                self._live[term] = all(map(self.is_live, _find_element_subterms(term)))
            else:
                self._live[term] = self.is_live(source) and not (
                    self.ground_solver
                    and self.ground_solver.get_truth_value(source) is (source.kind == BinderKind.FORALL)
                )
        return self._live[term]

    def get_representative(self, term: Term) -> Term:
        """Return the representative of the equivalence class of `term`."""
        if term not in self._classes:
            self._classes[term] = self._signatures.setdefault(self._compute_signature(term), term)
        return self._classes[term]

    def _compute_signature(self, term: Term) -> Hashable:
        head, args = decompose_application(term)
        return head, *map(self.get_representative, args)

    def list_watched_terms(self) -> list[Term]:
        return [term for term in self._terms if term.sort is BOOL or is_finite(term.sort)]

    def update_from_model(self, ground: GroundSolver) -> None:
        """Take the equalities of a new model, and match everything again if they have changed."""
        self.ground_solver, self._live = ground, {}
        elements = [term for term in self._terms if is_finite(term.sort)]
        elements.sort(
            key=lambda element: (
                not self.is_live(element),
                self.get_generation(element),
                compute_nesting_depth(element),
            )
        )
        representatives: dict[int | None, Term] = {}
        classes = {element: representatives.setdefault(ground.get_value_id(element), element) for element in elements}
        if all(self.get_representative(element) is representative for element, representative in classes.items()):
            return
        self._reset_classes(classes)
        for element in elements:
            self._signatures.setdefault(self._compute_signature(element), classes[element])
        for term in self._terms:
            self._index_term(term)
        for binder in self._registered_binders:
            self._index_binder_applications(binder)

    def add_term(self, term: Term) -> None:
        if term not in self._terms:
            self._terms[term] = None
            self._index_term(term)

    def _index_term(self, term: Term) -> None:
        representative = self.get_representative(term)
        if representative not in self._seen:
            self._seen.add(representative)
            if is_finite(term.sort):
                self.elements[term.sort].append(representative)
                self.matches += [(quantified, representative) for quantified, _ in self._listeners[term.sort]]
        if self._first_terms.setdefault(self._compute_signature(term), term) is not term:
            return
        self.new_terms.append(term)
        if is_application(term):
            head, args = decompose_application(term)
            self._index_application(head, dict(enumerate(map(self.get_representative, args))))

    def register_binder(self, binder: Binder) -> None:
        """Let the functions within the binder prompt instances too, by the arguments that they have."""
        if binder not in self._registered_binders:
            self._registered_binders[binder] = None
            self._index_binder_applications(binder)

    def _index_binder_applications(self, binder: Binder) -> None:
        for head, _, known in find_triggers(binder):
            self._index_application(head, {i: self.get_representative(arg) for i, arg in known})

    def _index_application(self, head: Hashable, args: dict[int, Term]) -> None:
        for key in (head, *((head, *pair) for pair in args.items())):
            self._applications[key].append(args)
            for quantified, trigger in self._listeners[key]:
                self._match_trigger(quantified, trigger, args)

    def register_triggers(self, quantified: Binder) -> None:
        """Suggest instances of the formula from now on, until the equalities change."""
        if (representative := self.get_representative(quantified)) in self._listening:
            return
        self._listening.add(representative)
        found = find_triggers(quantified)
        for trigger in found:
            trigger = trigger._replace(
                known_arguments=tuple((i, self.get_representative(arg)) for i, arg in trigger.known_arguments)
            )
            key = (trigger.head, *trigger.known_arguments[0]) if trigger.known_arguments else trigger.head
            self._listeners[key].append((quantified, trigger))
            for args in self._applications[key]:
                self._match_trigger(quantified, trigger, args)
        if not found:
            self._listeners[quantified.range].append((quantified, Trigger(None, 0, ())))
            self.matches += [(quantified, element) for element in self.elements[quantified.range]]

    def _match_trigger(self, quantified: Binder, trigger: Trigger, args: dict[int, Term]) -> None:
        element = args.get(trigger.position)
        if (
            element
            and element.sort is quantified.range
            and all(args.get(i) is arg for i, arg in trigger.known_arguments)
        ):
            self.matches.append((quantified, element))

    def is_relevant_instance(self, quantified: Binder, element: Term) -> bool:
        """Whether the instance may say something in this model."""
        matters = compute_nesting_depth(element) <= MAX_NESTING and self.is_live(element) and self.is_live(quantified)
        return matters and False not in self._evaluate_instance(_build_instance_guard(quantified), element)

    def has_witness(self, quantified: Binder) -> bool:
        small = quantified.kind == BinderKind.EXISTS and quantified.size <= 10
        return small and any(
            all(self._evaluate_instance(quantified, element)) for element in self.elements[quantified.range]
        )

    def _evaluate_instance(self, binder: Binder, element: Term) -> Iterator[bool | None]:
        return map(self.get_truth_value, binder.instantiate_body(element))

    def get_truth_value(self, formula: Term) -> bool | None:
        """In the current model, as far as elements and predicates decide it."""
        match formula:
            case Const(value=value):
                return bool(value)
            case Op(name=Operator.NOT, args=(inner,)):
                return None if (truth := self.get_truth_value(inner)) is None else not truth
            case Op(name=Operator.AND, args=args):
                truths = list(map(self.get_truth_value, args))
                return False if False in truths else None if None in truths else True
            case Op(name=Operator.EQ, args=(left, right)) if is_finite(left.sort):
                left, right = self.get_representative(left), self.get_representative(right)
                return left is right or (False if left in self._seen and right in self._seen else None)
            case Call() | Binder() if self.ground_solver:
                return self.ground_solver.get_truth_value(
                    self._first_terms.get(self._compute_signature(formula), formula)
                )
        return None
