"""Conversion between instances of a statement and concrete models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from verify.core.evaluation.compiler import compile_term
from verify.core.evaluation.values import OUT_OF_DOMAIN, build_table, get_entry, iter_entries
from verify.core.markov.choices import Choices
from verify.core.numbers.rationals import ONE, ZERO, Rational, to_rational
from verify.core.syntax.sequences import MAX_HORIZON
from verify.core.terms.statement import MdpSymbols, Statement
from verify.core.terms.terms import BOOL, REAL, BaseSort, FunctionSort, Role, Sort, Symbol
from verify.errors import InputError
from verify.logic.instances.instance import Instance
from verify.mdp.model import Mdp

_PREFIXES = {"state": "s", "action": "a", "block": "b", "task": "task"}


class PrimaryMdpSymbols(NamedTuple):
    """The symbols that a model file stores: a statement's first MDP, its first partition and their weights."""

    model: MdpSymbols
    states: BaseSort
    actions: BaseSort
    tasks: BaseSort | None  # for a family of tasks, the file stores the first task
    partition: Symbol | None
    weights: Symbol | None

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The variables whose values the model file stores completely."""
        shared_symbols = (self.model.enabled_actions, self.model.discount, self.partition, self.weights)
        return tuple(
            filter(None, shared_symbols if self.tasks else (*shared_symbols, self.model.reward, self.model.transition))
        )


@lru_cache(maxsize=1024)
def get_primary_mdp(statement: Statement) -> PrimaryMdpSymbols | None:
    return next(_find_stages(statement), None)


def _find_stages(statement: Statement) -> Iterator[PrimaryMdpSymbols]:
    def find_variable(role: Role, *signature: object) -> Symbol | None:
        return next((v for v in statement.variables if v.role is role and _get_signature(v) == signature), None)

    for model in statement.models:
        match _get_signature(model.transition):
            case (*tasks, BaseSort() as states, BaseSort() as actions, _, _) if len(tasks) < 2 and _has_mdp_signature(
                model, tasks, states, actions
            ):
                blocks = next(
                    (v.sort for v in statement.variables if v is find_variable(Role.PARTITION, states, v.sort)), None
                )
                blocks = blocks if blocks in statement.sorts and blocks not in (states, actions) else None
                partition, weights = (
                    find_variable(Role.PARTITION, states, blocks),
                    find_variable(Role.WEIGHTS, blocks, states, REAL),
                )
                task = next((sort for sort in tasks if isinstance(sort, BaseSort)), None)
                yield PrimaryMdpSymbols(model, states, actions, task, partition, weights)


def _get_signature(symbol: Symbol) -> tuple[Sort, ...]:
    return (*(param.sort for param in symbol.params), symbol.sort)


def _has_mdp_signature(model: MdpSymbols, tasks: list[Sort], states: BaseSort, actions: BaseSort) -> bool:
    if any(isinstance(sort, FunctionSort) for sort in tasks):
        return False
    pair = (*tasks, states, actions)
    expected = [(states, actions, BOOL), (*pair, REAL), (REAL,), (*pair, states, REAL)]
    return (
        states is not actions
        and all(part.is_variable for part in model)
        and list(map(_get_signature, model)) == expected
    )


def get_element_names(instance: Instance, sort: Sort) -> Sequence[str]:
    assert isinstance(sort, BaseSort)
    if sort.kind == "step":
        return list(map(str, range(instance[sort])))
    return instance.names.get(sort) or [f"{_PREFIXES.get(sort.kind, 'x')}{i}" for i in range(instance[sort])]


def format_value(instance: Instance, sort: Sort, value: Any) -> Any:
    """Format `value` as JSON data: a rational as a string, an element as its name, a map as its targets' names."""
    if isinstance(sort, FunctionSort):
        target_names = (get_element_names(instance, sort.target)[element] for element in value)
        return ",".join(name.replace("%", "%25").replace(",", "%2C") for name in target_names)
    return bool(value) if sort is BOOL else str(value) if sort is REAL else get_element_names(instance, sort)[value]


def to_mdp(statement: Statement, instance: Instance, task: int = 0) -> Mdp:
    """Return the first MDP of `statement` on `instance`, with its first partition and weights."""
    primary_mdp = get_primary_mdp(statement)
    assert primary_mdp is not None
    enabled_actions, rewards, discount, transitions = (instance[part] for part in primary_mdp.model)
    if primary_mdp.tasks:
        rewards, transitions = rewards[task], transitions[task]
    choices = build_choices(enabled_actions, rewards, transitions)
    blocks = instance[primary_mdp.partition] if primary_mdp.partition else None
    weights = (
        [instance[primary_mdp.weights][b][s] for s, b in enumerate(blocks)] if blocks and primary_mdp.weights else None
    )
    return Mdp(
        get_element_names(instance, primary_mdp.states),
        get_element_names(instance, primary_mdp.actions),
        discount,
        choices,
        blocks,
        weights,
    )


def build_choices(enabled_actions: Any, rewards: Any, transitions: Any) -> Choices:
    return [
        {
            a: (rewards[s][a], [(t, p) for t, p in enumerate(transitions[s][a]) if p])
            for a, is_enabled in enumerate(enabled_row)
            if is_enabled
        }
        for s, enabled_row in enumerate(enabled_actions)
    ]


def from_mdps(primary_mdp: PrimaryMdpSymbols, mdps: Sequence[Mdp]) -> Instance:
    """Build an instance of `primary_mdp` from one model, or one per task. `mdps[0]` supplies blocks and weights."""
    mdp = mdps[0]
    shape = len(mdp.states), len(mdp.actions)

    def tabulate_choices(get_entry: Any) -> Any:
        def tabulate_task(choices: Any) -> Any:
            return build_table(shape, lambda s, a: get_entry(*choices[s][a]) if a in choices[s] else OUT_OF_DOMAIN)

        return [tabulate_task(task.choices) for task in mdps] if primary_mdp.tasks else tabulate_task(mdp.choices)

    instance = Instance(
        {primary_mdp.states: shape[0], primary_mdp.actions: shape[1], primary_mdp.model.discount: mdp.discount}
    )
    instance.names = {primary_mdp.states: mdp.states, primary_mdp.actions: mdp.actions}
    instance[primary_mdp.model.enabled_actions] = build_table(shape, lambda s, a: a in mdp.choices[s])
    instance[primary_mdp.model.reward] = tabulate_choices(lambda reward, _: reward)
    instance[primary_mdp.model.transition] = tabulate_choices(
        lambda _, row: build_table(shape[:1], lambda t: dict(row).get(t, ZERO))
    )
    if primary_mdp.tasks:
        instance[primary_mdp.tasks] = len(mdps)
    if primary_mdp.partition and mdp.blocks is not None:
        blocks = [int(block) for block in mdp.blocks]
        instance.update({primary_mdp.partition: blocks, primary_mdp.partition.sort: max(blocks) + 1})
        if primary_mdp.weights:
            weights = mdp.weights or [ONE / blocks.count(block) for block in blocks]
            instance[primary_mdp.weights] = build_table(
                (max(blocks) + 1, shape[0]), lambda b, s: weights[s] * (blocks[s] == b)
            )
    return instance


@dataclass(frozen=True)
class Example:
    """A concrete instance of a claim, for the `examples` option of `claim`.

    An omitted policy is enumerated over all allowed values, and an omitted partition by a relation is computed. A set
    that is in no model takes its size from the first table over it.

    Args:
        models: One model for each MDP of the claim, or for each task. The first one's blocks and weights, if it has
            them, are those of `m.phi` and `m.weights`.
        values: The values of the other variables, by the names that `mdp-verify show` prints. A number is an integer,
            a Fraction or a string such as "1/3". An element is its index, a deterministic policy is a tuple of
            indices of actions, and a table has one level of lists for each range.

    Example:
        >>> model = verify.load(([[[1]]], [[3]]), discount="1/2")
        >>> @claim("example.small-values", examples=lambda: [Example([model], {"bound": 5})])
        ... def values_are_small(m: AnyMdp, bound: Positive):
        ...     return forall(m.states, lambda s: m.V(s) <= bound)
        >>> result = verify.check(values_are_small)
        >>> print(result.verdict, result.found_by)
        refuted generator
    """

    models: Sequence[Mdp]
    values: Mapping[str, Any] = field(default_factory=dict)

    def iter_instances(self, statement: Statement) -> Iterator[Instance]:
        instance = self._read_models(statement)
        for name, value in self.values.items():
            symbol = statement.get_symbol(name)
            instance[symbol] = _to_exact_table(value, len(symbol.params), name) if symbol.sort is REAL else value
            if isinstance(symbol.sort, FunctionSort) and not symbol.params:
                instance[symbol] = tuple(value)  # a map is a key of tables such as V[π]
            for depth, param in enumerate(symbol.params):
                if param.sort not in instance:
                    instance[param.sort] = len(get_entry(value, [0] * depth))
            if symbol.role is Role.PARTITION:
                instance[symbol.sort] = max(value) + 1
        for sort in statement.sorts:
            if sort.horizon and (sort.horizon in instance or not sort.horizon.is_variable):
                if (horizon := instance[sort.horizon]) > MAX_HORIZON:
                    raise InputError(f"an Example's {sort.horizon.name} is {horizon}; the limit is {MAX_HORIZON}")
                instance[sort] = max(int(horizon), 0) + 1
        missing = [symbol for symbol in statement.variables if symbol not in instance]
        for symbol in missing:
            if symbol.role not in (Role.POLICY, Role.PARTITION) or symbol.support is None:
                raise InputError(
                    f"an Example has no value for {symbol.name}. Give one model for each MDP of the claim, and the "
                    f"other variables by name, as in Example(models, {{{symbol.name!r}: ...}})."
                )
        yield from _iter_completions(instance, missing)

    def _read_models(self, statement: Statement) -> Instance:
        """Assign `models` to the statement's MDPs in order. A family of tasks takes all that remain."""
        instance, remaining = Instance(), list(self.models)
        mdp_symbol_groups = list(_find_stages(statement))
        for mdp_symbols in mdp_symbol_groups:
            if not remaining:
                break
            model_count = len(remaining) if mdp_symbols.tasks else 1
            model_instance, remaining = from_mdps(mdp_symbols, remaining[:model_count]), remaining[model_count:]
            for key, value in model_instance.items():
                if _normalize_table(instance.setdefault(key, value)) != _normalize_table(value):
                    raise InputError(f"the models of an Example differ in {key.name}, which the claim's MDPs share")
            instance.names = {**model_instance.names, **instance.names}
        if remaining and mdp_symbol_groups:
            raise InputError(
                f"an Example has {len(self.models)} models, but the claim has {len(mdp_symbol_groups)} with their own "
                "transitions. Give other parts by name, as in Example([mdp], {'R_2': ...})."
            )
        return instance


def _normalize_table(table: Any) -> Any:
    """Return `table` with None in place of out-of-domain entries, which cannot be compared."""
    if isinstance(table, list):
        return [_normalize_table(inner) for inner in table]
    return None if table is OUT_OF_DOMAIN else table


def _to_exact_table(table: Any, arity: int, name: str) -> Any:
    if table is OUT_OF_DOMAIN:
        return table
    return [_to_exact_table(inner, arity - 1, name) for inner in table] if arity else to_rational(table, name)


def _iter_completions(instance: Instance, missing: list[Symbol]) -> Iterator[Instance]:
    if not missing:
        yield instance
        return
    symbol, *remaining_symbols = missing
    assignments: list[dict[Any, Any]]
    if symbol.role is Role.POLICY:
        assignments = [{symbol: policy} for policy in product(*list_allowed_targets(symbol, instance))]
    else:
        labels = compute_class_labels(symbol, instance)
        assignments = [{symbol: labels, symbol.sort: max(labels) + 1}]
    for assignment in assignments:
        yield from _iter_completions(instance.copy_with_values(assignment), remaining_symbols)


def list_allowed_targets(policy: Symbol, instance: Instance) -> list[list[int]]:
    """Return, for each source element of the variable `policy`, the targets in its support."""
    assert policy.support is not None
    is_allowed, (source, target) = compile_term(policy.support.body, policy.support.params), policy.support.params
    return [
        [a for a in range(instance[target.sort]) if is_allowed(instance, s, a)] for s in range(instance[source.sort])
    ]


def compute_class_labels(partition: Symbol, instance: Instance) -> list[int]:
    """Return the block labels of the variable `partition`, whose support is an equivalence relation."""
    if partition.role is not Role.PARTITION or partition.support is None:
        raise KeyError(f"no value was given for {partition.name}")
    are_related = compile_term(partition.support.body, partition.support.params)
    labels: dict[int, int] = {}
    representatives = (
        next((t for t in range(s) if are_related(instance, s, t)), s) for s in range(instance[partition.params[0].sort])
    )
    return [labels.setdefault(representative, len(labels)) for representative in representatives]


def get_dimensions(statement: Statement, instance: Mapping[Any, int]) -> tuple[int, int]:
    """Return the state and action counts. Without an MDP, return the size of the largest sort and 1."""
    if primary_mdp := get_primary_mdp(statement):
        return instance[primary_mdp.states], instance[primary_mdp.actions]
    return max((instance[sort] for sort in statement.sorts), default=1), 1


def compute_complexity(statement: Statement, instance: Instance) -> tuple[int, ...]:
    """Return the sort key for witnesses: the state, action and other element counts, then total number height."""
    tables = [(instance[symbol], len(symbol.params)) for symbol in statement.variables if symbol.sort is REAL]
    numbers = [number for table, arity in tables for _, number in iter_entries(table, arity)]
    other_element_count = sum(instance[sort] for sort in statement.sorts if sort.kind != "block")
    return *get_dimensions(statement, instance), other_element_count, sum(map(compute_height, numbers))


def compute_height(number: Rational) -> int:
    """Return the complexity of `number`. The simplest numbers are 0, 1, -1, 2 and 1/2."""
    return int(2 * abs(number.numerator) + (number < 0) + 3 * (number.denominator - 1))


def has_merged_states(statement: Statement, instance: Instance) -> bool:
    """Return whether some partition in `instance` has a block with more than one state."""
    partitions = (symbol for symbol in statement.variables if symbol.role is Role.PARTITION)
    return any(instance[symbol.sort] < len(instance[symbol]) for symbol in partitions)
