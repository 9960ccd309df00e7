"""Reference semantics of variable declarations: each samples a value and records it. Imports nothing from `verify`."""

from fractions import Fraction
from functools import partial
from random import Random

from tests.logic.differential.reference_mdps import Mdp, labellings
from tests.logic.differential.reference_terms import ALWAYS, Distribution, Value, list_rows, make_lookup, make_set

NUMBERS = [0, 0, 1, 1, -1, 2, Fraction(1, 2), Fraction(-2, 3)]


class Sampler:
    """One random instance: `sizes` by set name, and `values` by variable name as nested lists.

    An entry outside a table's domain is None. `invalid_names` has the variables whose value violates their
    declaration, and `empty_range_names` those that must take a value in an empty range.
    """

    def __init__(self, seed):
        self.random, self.sizes, self.values = Random(seed), {}, {}
        self.invalid_names, self.empty_range_names = set(), set()

    def _record_table(self, name, ranges, sample_entry):
        entries = {tuple(element.raw for element in row): sample_entry(*row) for row in list_rows(ranges)}
        shape = [size for entry in ranges for size in entry.shape]

        def nest_entries(key):
            if len(key) == len(shape):
                return entries.get(key)
            return [nest_entries((*key, index)) for index in range(shape[len(key)])]

        self.values[name] = nest_entries(())
        return make_lookup(entries)

    def _sample_element(self, name, allowed, violation_rate=0.1):
        """An index in the range `allowed`, or with probability `violation_rate` any index of the unfiltered set."""
        indices = allowed.list_indices()
        if not indices:
            self.empty_range_names.add(name)
            return 0
        index = self.random.choice(indices if self.random.random() >= violation_rate else range(allowed.shape[0]))
        if index not in indices:
            self.invalid_names.add(name)
        return index

    def finite_set(self, name, sizes=(1, 2, 3)):
        self.sizes[name] = self.random.choice(sizes)
        return make_set(self.sizes[name])

    def table(self, name, *ranges, values=None):
        if values is None or values is bool:
            return self._record_table(name, ranges, lambda *_: self.random.choice([False, True] if values else NUMBERS))
        return self._record_table(name, ranges, lambda *_: self._sample_element(name, values))

    def parameter(self, name, such_that=lambda _: ALWAYS):
        value = self.table(name)()
        if not such_that(value):
            self.invalid_names.add(name)
        return value

    def sample_discount(self, name):
        return self._record_table(name, [], lambda: self.random.choice([0, Fraction(1, 2), Fraction(9, 10)]))()

    def sample_policy(self, name, policies):
        [policy] = self.random.choice(policies.rows)
        self.values[name] = tuple(policy.raw.values())
        return policy

    def sample_kernel(self, name, ranges, outcomes, is_allowed=lambda *_: True):
        outcome_set, draws = make_set(*outcomes.shape), {}
        violation_rate = 0.1 if len(outcomes.rows) < len(outcome_set.rows) else 0
        for row in list_rows(ranges):
            allowed = outcomes.where(partial(is_allowed, *row))
            indices = [self._sample_element(name, allowed, violation_rate) for _ in range(3)]
            draws[tuple(element.raw for element in row)] = indices

        def compute_mass(*row):
            return Fraction(draws[tuple(element.raw for element in row[:-1])].count(row[-1].raw), 3)

        masses = self._record_table(name, [*ranges, outcome_set], compute_mass)
        return lambda *row: Distribution(outcome_set, partial(masses, *row))

    def kernel(self, name, *ranges):
        return self.sample_kernel(name, ranges[:-1], ranges[-1])

    def distribution(self, name, outcomes):
        return self.kernel(name, outcomes)()

    def partition(self, mdp, name, *, by=None):
        """Without `by`, a random partition in which each block has an action that all its members offer."""

        def is_admissible(phi):
            if by:
                return all((phi(s) == phi(t)).raw == by(s, t).raw for s, t in list_rows([mdp.states, mdp.states]))
            return all(
                set.intersection(*(set(mdp.actions_of(s).list_indices()) for (s,) in phi.members(block).rows))
                for (block,) in phi.blocks.rows
            )

        [phi] = self.random.choice(labellings(mdp).where(is_admissible).rows)
        self.values[name] = list(phi.labels)
        return phi

    def _sample_mdp_family(self, *tasks):
        states, actions = self.finite_set("S", (1, 2, 3, 3, 3)), self.finite_set("A", (1, 2, 2, 2))
        required = [self.random.choice(actions.list_indices()) for _ in states.rows]
        offers = self._record_table(
            "offers", [states, actions], lambda s, a: a.raw == required[s.raw] or self.random.random() < 0.7
        )
        discount = self.sample_discount("γ")
        base = Mdp(self, states, actions, discount, offers, lambda s, a: Value(0), lambda s, a: s)
        reward, successors = self.table("R", *tasks, base.pairs), self.kernel("P", *tasks, base.pairs, states)
        return base, lambda *task: base.derived("", reward=partial(reward, *task), next=partial(successors, *task))

    def sample_setting(self, *, with_abstract_policy):
        m = self._sample_mdp_family()[1]()
        m.phi = self.partition(m, "φ")
        m.weights = m.phi.weights("w")
        m.abstract = m.phi.quotient(m.weights)
        if with_abstract_policy:  # slow, as it evaluates every abstract policy
            m.abstract_policy = m.abstract.optimal_policy("π_φ")
            m.V_lifted = partial(m.V_pi, m.phi.lift(m.abstract_policy))
            m.loss = lambda state: m.V(state) - m.V_lifted(state)
        return m

    def sample_tasks(self):
        tasks = self.finite_set("T")
        base, family = self._sample_mdp_family(tasks)
        vars(family).update(mdp=base, tasks=tasks, distribution=self.distribution("D", tasks))
        return family
