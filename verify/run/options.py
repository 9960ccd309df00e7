"""The budgets and optional analyses of a run."""

from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Integral, Real

from verify.core.numbers.rationals import Rational, to_rational
from verify.core.syntax.claims import Verdict
from verify.errors import InputError, make_missing_extra_error
from verify.run.results import VERDICTS_BY_STRENGTH

# At effort 1, for each claim. Screening is the batched search, in its units of work; the others count instances.
_SEARCH_BUDGETS = {
    "first_samples": 150,
    "first_screening": 200,
    "samples": 900,
    "hypothesis_examples": 200,
    "screening": 20_000,
}
DEFAULT_TIMEOUT, _MAX_TIMEOUT_SECONDS = 120, 10**6
_REPAIR_TIMEOUT_FACTOR = 3  # a repair search decides several claims


@dataclass(frozen=True)
class Options:
    seed: int = 0
    effort: int = 1  # multiplies every count of instances and of solver work
    timeout: float = DEFAULT_TIMEOUT  # in seconds, for each job and for loading each claim file
    require: Verdict | None = None
    cvc5: bool = False
    premises: bool = False
    tightness: bool = False
    discount: Rational | None = None  # at which to measure tightness
    repair: bool = False  # propose repairs of a refuted claim
    proof_only: bool = False  # search only for an instance of the premises of a proved claim, and for false steps

    @property
    def budgets(self) -> dict[str, int]:
        return {"effort": self.effort, **{name: count * self.effort for name, count in _SEARCH_BUDGETS.items()}}

    @property
    def arguments(self) -> list[str]:
        """The command-line arguments for every option that can change a result."""
        flags = [f"--{name}" for name in ("cvc5", "premises", "tightness", "repair") if getattr(self, name)]
        discount = [] if self.discount is None else ["--discount", str(self.discount)]
        return ["--seed", str(self.seed), *["--effort", str(self.effort)] * (self.effort > 1), *flags, *discount]


DEFAULT_OPTIONS = Options()


def build_options(
    seed: int = 0,
    effort: int = 1,
    timeout: float | None = None,
    require: str | None = None,
    cvc5: bool = False,
    premises: bool = False,
    tightness: bool = False,
    discount: object = None,
    repair: bool = False,
) -> Options:
    """Validate user-supplied values and return them as `Options`."""
    for name, value, allowed in (("seed", seed, range(2**31 + 1)), ("effort", effort, range(1, 1001))):
        if not isinstance(value, Integral) or int(value) not in allowed:
            raise InputError(f"the {name} must be a whole number from {allowed[0]} to {allowed[-1]}, not {value!r}")
    if timeout is not None and not (isinstance(timeout, Real) and 0 < float(timeout) <= _MAX_TIMEOUT_SECONDS):
        raise InputError(
            f"the timeout must be more than 0 and at most {_MAX_TIMEOUT_SECONDS:,} seconds, not {timeout!r}"
        )
    if require is not None and require.lower() not in VERDICTS_BY_STRENGTH[1:]:
        raise InputError(f"require takes one of {', '.join(VERDICTS_BY_STRENGTH[1:])}, not {require!r}")
    if cvc5 and not find_spec("cvc5"):
        raise make_missing_extra_error("a second opinion needs cvc5", "cvc5")
    if discount is not None:
        if not tightness:
            raise InputError("the discount is only for tightness; to fix it in a claim, make that a premise")
        if not 0 <= (discount := to_rational(discount, "discount")) <= 1:
            raise InputError(f"the discount must lie in [0, 1], not {discount}")
    required = Verdict(require.lower()) if require else None
    seconds = float(timeout or DEFAULT_TIMEOUT * effort * (_REPAIR_TIMEOUT_FACTOR if repair else 1))
    return Options(int(seed), int(effort), seconds, required, cvc5, premises, tightness, discount, repair)
