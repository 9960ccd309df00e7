"""Theorem 3.1: four rules find the smallest abstraction of a transitive predicate in |S|² queries."""

from collections.abc import Callable
from itertools import product

from verify.core.numbers.rationals import mpq
from verify.core.syntax.declare import SymbolFunction
from verify.core.terms.terms import Symbol
from verify.families.relations import generate_shuffled_equivalences
from verify.language import AnyMdp, Expr, Setting, Statement, claim, computed, count, forall, given, iff, table
from verify.logic.instances.instance import Instance
lazy from verify.learning.clustering import cluster_by_pair_queries

SOURCE = "Abel et al. 2018, Appendix, Theorem 3.1"
QUERY_ORDER_READING = "The pairs are queried in any order: that of the table `order`."


def define_clustering(
    m: AnyMdp, predicate: Symbol, holds: Callable[[Instance, int, int], bool]
) -> tuple[SymbolFunction, Expr]:
    """Each state's cluster under the four rules, and the number of queries that they make."""
    order = table("order", m.states, m.states).symbol

    def run_clustering(instance: Instance) -> tuple[list[int], int]:
        size, queries = len(instance[order]), []

        def query_predicate(s: int, t: int) -> bool:
            queries.append((s, t))
            return holds(instance, s, t)

        pairs = sorted(product(range(size), range(size)), key=lambda pair: instance[order][pair[0]][pair[1]])
        return cluster_by_pair_queries(size, query_predicate, pairs), len(queries)

    uses = predicate, order
    cluster = computed(
        "cluster", m.states, by=lambda i: list(map(mpq, run_clustering(i)[0])), uses=uses, meaning="a label"
    )
    return cluster, computed(
        "queries", by=lambda i: mpq(run_clustering(i)[1]), uses=uses, meaning="how often p is asked"
    )()


@claim(
    "abel.3.1.clustering",
    expect="tested",
    source=SOURCE,
    reading=f"The predicate is an equivalence, that of sharing a block of φ; its classes are the smallest abstraction. "
    f"{QUERY_ORDER_READING}",
    examples=generate_shuffled_equivalences,
)
def claim_clustering_finds_classes(m: Setting) -> Statement:
    """The four rules give the smallest abstraction of an equivalence, in at most |S|² queries."""
    [phi] = m.phi.symbols
    cluster, queries = define_clustering(m, phi, lambda instance, s, t: instance[phi][s] == instance[phi][t])
    return given().then(
        forall(m.states, m.states, lambda s, t: iff(cluster(s) == cluster(t), m.phi(s) == m.phi(t))),
        queries <= count(m.states) ** 2,
    )


@claim(
    "abel.3.1.asymmetric",
    expect="refuted",
    source=SOURCE,
    reading=f"The predicate is transitive, as printed, and reflexive too. {QUERY_ORDER_READING}",
    finding="missing hypothesis",
    cause="The rules merge s and t when p(s, t) holds and p(t, s) does not.",
    repair="Require a symmetric predicate, as all those of the appendix are: abel.3.1.clustering.",
)
def claim_clustering_for_transitive_predicate(m: AnyMdp) -> Statement:
    """For any transitive predicate, every pair in a cluster of the four rules satisfies it."""
    S = m.states
    p = table("p", S, S, values=bool)
    cluster, _ = define_clustering(m, p.symbol, lambda instance, s, t: instance[p.symbol][s][t])
    transitive = forall(S, S, S, lambda s, t, u: (p(s, t) & p(t, u)).implies(p(s, u)))
    return given(forall(S, lambda s: p(s, s)), transitive).then(
        forall(S, S, lambda s, t: (cluster(s) == cluster(t)).implies(p(s, t)))
    )
