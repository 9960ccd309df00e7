"""Everything that a file of claims imports."""

from fractions import Fraction

from verify.core.proof import laws
from verify.core.syntax.binders import count, exists, forall, mapping, maximum, minimum, norm, total
from verify.core.syntax.claims import claim
from verify.core.syntax.declare import (
    Natural,
    NonNegative,
    Number,
    Positive,
    Probability,
    distribution,
    finite_set,
    kernel,
    parameter,
    table,
)
from verify.core.syntax.definitions import computed, define, predicate, quantity
from verify.core.syntax.distribution import Distribution, logsumexp
from verify.core.syntax.distribution_ranges import JointDistribution, couplings, distributions, kantorovich
from verify.core.syntax.map_ranges import maps
from verify.core.syntax.premises import given
from verify.core.syntax.sequences import sequence, up_to
from verify.core.syntax.syntax import ALWAYS, NEVER, Expr, all_of, ceil, exp, floor, iff, implies, ite, ln, sqrt
from verify.core.terms.statement import Statement
from verify.logic.instances.conversion import Example
from verify.logic.vocabulary.homomorphisms import homomorphism
from verify.logic.vocabulary.options import options
from verify.logic.vocabulary.parameter_types import AnyMdp, Setting, Tasks, Undiscounted
from verify.logic.vocabulary.partition_declarations import labellings, partition
from verify.logic.vocabulary.partitions import same_buckets
from verify.prove import lemmas
from verify.prove.proof import Proof

__all__ = [
    "ALWAYS",
    "NEVER",
    "AnyMdp",
    "Distribution",
    "Example",
    "Expr",
    "Fraction",
    "JointDistribution",
    "Natural",
    "NonNegative",
    "Number",
    "Positive",
    "Probability",
    "Proof",
    "Setting",
    "Statement",
    "Tasks",
    "Undiscounted",
    "all_of",
    "ceil",
    "claim",
    "computed",
    "count",
    "couplings",
    "define",
    "distribution",
    "distributions",
    "exists",
    "exp",
    "finite_set",
    "floor",
    "forall",
    "given",
    "homomorphism",
    "iff",
    "implies",
    "ite",
    "kantorovich",
    "kernel",
    "labellings",
    "laws",
    "lemmas",
    "ln",
    "logsumexp",
    "mapping",
    "maps",
    "maximum",
    "minimum",
    "norm",
    "options",
    "parameter",
    "partition",
    "predicate",
    "quantity",
    "same_buckets",
    "sequence",
    "sqrt",
    "table",
    "total",
    "up_to",
]
