"""Audit results as plain text for any output format. Names are not escaped."""

from collections.abc import Iterable, Sequence
from itertools import islice
from math import inf
from typing import cast

from verify.abstraction.type_checks import TypeViolation
from verify.api.audit import Audit, Loss, LostAction
from verify.api.theorem_bounds import TheoremApplicability
from verify.core.numbers.rationals import Rational
from verify.report.text.formatting import format_decimal, format_readable

TYPE_NAMES = {
    "model": "model",
    "homomorphism": "homomorphism",
    "q_pi": "Q^pi",
    "q_pi_any_policy": "Q^pi, any policy",
    "q_star": "Q*",
    "q_star_eps": "Q*-eps",
    "buckets": "Q*-buckets",
    "a_star": "a*",
    "pi_star": "pi*",
}
MAX_LISTED_ITEMS = 6  # items of a list, before "and N more"
RANKING_CAVEAT = "--drop NAME gives the full audit. Variables that are safe to drop alone may not be so together."
_MAX_NUMBER_LENGTH = 16  # characters of a fraction in a crowded table


def format_truncated_list(items: Iterable[str], total: int) -> str:
    return ", ".join(islice(items, MAX_LISTED_ITEMS)) + (
        f" and {total - MAX_LISTED_ITEMS:,} more" if total > MAX_LISTED_ITEMS else ""
    )


def describe_verdict(audit: Audit) -> tuple[str, str]:
    """Return the verdict label and its reason."""
    if audit.problem:
        return "NOT SAFE", audit.problem
    if audit.safe:
        return "SAFE", "Every optimal abstract policy is optimal in the ground MDP."
    if audit.ok is None:
        return "UNDECIDED", "There are too many optimal abstract policies to try. More effort may settle it."
    if audit.tolerance is None:
        return "NOT SAFE", "An optimal abstract policy is not optimal in the ground MDP."
    limit = format_readable(audit.tolerance) + " from the start" * audit.start_only
    if audit.ok:
        return "WITHIN TOLERANCE", f"No optimal abstract policy loses more than {limit}."
    return "OVER TOLERANCE", f"An optimal abstract policy loses more than {limit}."


def format_loss(loss: Loss, max_length: int = 40) -> str:
    """Bounds that agree in at least 2 significant digits, and differ by under 1%, are shown as one decimal."""
    least, most = cast("tuple[Rational, Rational]", (loss.at_least, loss.at_most))
    if least < most < inf and 100 * (most - least) < least:
        for digit_count in range(6, 1, -1):
            if (decimal := format_decimal(least, digit_count)) == format_decimal(most, digit_count):
                return decimal
    low, high = format_readable(loss.at_least, max_length), format_readable(loss.at_most, max_length)
    return low if loss.at_least == loss.at_most else f"at least {low}, at most {high}"


def describe_written_loss(audit: Audit) -> str:
    """The loss of the abstract MDP that `abstract --write` saves."""
    label, reason = describe_verdict(audit)
    return f"{label}: {reason}" + ("" if audit.problem else f" Worst loss: {format_loss(audit.loss)}.")


def list_audit_details(audit: Audit) -> list[tuple[str, str]]:
    """Labels and values that go with the verdict."""
    details = []
    if not audit.problem:
        where = "" if audit.loss.state is None else f" (at state {audit.loss.state})"
        details.append(("worst loss", format_loss(audit.loss) + where))
    if audit.start_loss:
        details.append(("loss from the start", format_loss(audit.start_loss)))
    eps, max_length = audit.smallest_eps, _get_max_length(audit)
    details.append(
        ("smallest eps", "none: a block mixes action sets" if eps is None else format_readable(eps, max_length))
    )
    answers = {True: "yes", False: "no", None: "no theorem settles it"}
    details.append(("safe for all positive weights", answers[audit.safe_for_any_weights]))
    if audit.precision:
        details.append(("precision of the numbers", f"{float(audit.precision):.0e} (--exact gives fractions)"))
    return details


def _get_max_length(audit: Audit) -> int:
    """Return the length up to which a fraction is shown. An approximation is shown as a decimal alone."""
    return 0 if audit.precision else 40


def build_ranking_rows(audits: Sequence[Audit]) -> list[tuple[str, ...]]:
    """A header, then a row for each dropped variable."""
    rows: list[tuple[str, ...]] = [
        ("drop", "blocks", "verdict", "finest type", "worst loss", "from the start" if audits[0].mdp.start else "")
    ]
    for audit in audits:
        finest = next((TYPE_NAMES[kind] for kind, holds in audit.types.items() if holds), "none")
        loss = "no abstract policy" if audit.problem else format_loss(audit.loss, _MAX_NUMBER_LENGTH)
        from_start = format_loss(audit.start_loss, _MAX_NUMBER_LENGTH) if audit.start_loss else ""
        rows.append((audit.dropped[0], f"{audit.size:,}", describe_verdict(audit)[0].lower(), finest, loss, from_start))
    return rows


def describe_type_result(audit: Audit, kind: str) -> tuple[str, str, str]:
    """The type's name, whether the partition has it, and why not."""
    size = {"q_star_eps": audit.eps, "buckets": audit.width}.get(kind)
    name = TYPE_NAMES[kind] + ("" if size is None else f" ({format_readable(size)})")
    if audit.types[kind] is None:
        return name, "undecided", "there are too many proper policies to enumerate"
    if audit.types[kind]:
        return name, "yes", ""
    failure = audit.failures[kind]
    is_one_step_fallback = kind == "q_pi" and failure.quantity in ("reward", "probability")
    preface = "the Q^pi values that differ are too long to compute; in one step, " if is_one_step_fallback else ""
    return name, "no", preface + describe_violation(failure, audit.mdp.costs, _get_max_length(audit))


def describe_violation(failure: TypeViolation, costs: bool, max_length: int = 40) -> str:
    first_state, second_state = (f"state {name}" for name in failure.states)
    action = f"action {failure.action}"
    left, right = (format_readable(value, max_length) for value in failure.values)
    if left == right:  # the decimals agree, and only the fractions show the difference
        right += f" (they differ by {format_readable(abs(failure.values[0] - failure.values[1]), max_length)})"
    numbers = f"{left} at {first_state} and {right} at {second_state}"
    other_violations = (
        f"action {other_action} is not optimal at state {state}" for other_action, state in failure.others
    )
    suffix = f"; {format_truncated_list(other_violations, len(failure.others))}" if failure.others else ""
    match failure.quantity:
        case "offered":
            return f"{action} is enabled in {first_state} but not in {second_state}{suffix}"
        case "reward":
            return f"{action} {'has cost' if costs else 'has reward'} {numbers}"
        case "probability":
            return f"{action} enters the block of state {failure.into} with probability {numbers}"
        case "q_pi":
            return f"Q^pi of {action} is {numbers}, for the policy {_format_policy(failure)}"
        case "q_star":
            return f"Q* of {action} is {numbers}"
        case _:
            return f"{action} is optimal at {first_state} and worse than the best by {right} at {second_state}{suffix}"


def _format_policy(failure: TypeViolation) -> str:
    policy = failure.policy or {}
    entries = (
        f"{block}: "
        + " + ".join(
            action if probability == 1 else f"{probability} {action}" for action, probability in distribution.items()
        )
        for block, distribution in policy.items()
    )
    return format_truncated_list(entries, len(policy))


def describe_lost_action(lost: LostAction) -> str:
    return f"action {lost.action} is optimal at state {lost.state}, but is not enabled in state {lost.lacking}"


def describe_theorem_outcome(theorem: TheoremApplicability, audit: Audit) -> str:
    if not theorem.applies:
        return f"does not apply: needs {' and '.join(theorem.missing)}"
    if theorem.bound is None:
        return "applies"
    return (
        f"applies: bound {format_readable(theorem.bound, _get_max_length(audit))}, real loss {format_loss(audit.loss)}"
    )
