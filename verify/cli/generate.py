"""The `generate` command: a replayed witness from each family's parameters."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click
lazy from rich.console import Console

from verify.cli import models, parameters
from verify.cli.command_group import CommandGroup
from verify.cli.console import ExitStatus, print_error, print_json
from verify.core.numbers.rationals import to_rational
from verify.errors import InputError, InternalError
from verify.files import write_file_atomically
from verify.report.text.formatting import format_readable
lazy from verify.api.audit import audit_without_sympy
lazy from verify.api.gadget import NoWitness, find_first_witness, gadget
lazy from verify.core.syntax.claims import Claim
lazy from verify.families.chain import build_r_max_chain_example
lazy from verify.families.figure_1a import Figure1a
lazy from verify.families.figure_1b import build_figure_1b
lazy from verify.families.gadget import NoFailureError
lazy from verify.families.tasks import build_independent_rewards_example, build_union_bound_example
lazy from verify.families.tight import build_tight_loss_example, build_tight_size_example
lazy from verify.formats.blocks import apply_blocks_file
lazy from verify.formats.document import encode_document, to_document
lazy from verify.logic.instances.conversion import Example
lazy from verify.mdp.model import Mdp
lazy from verify.papers.abel.corollary_3_3_1 import claim_loss_bound_without_eps
lazy from verify.papers.abel.theorem_3_2 import claim_loss_bound_tight
lazy from verify.papers.abel.theorem_3_3 import claim_size_bound_tight
lazy from verify.papers.abel.theorem_3_4 import claim_all_pairs_sample_bound as claim
lazy from verify.papers.abel.theorem_3_5 import claim_unbounded_mistakes
lazy from verify.papers.generated import claim_merge_fails, is_within_witness_limit
lazy from verify.papers.li.figure_1a import build_figure_1c, claim_q_learning_chatters
lazy from verify.papers.li.figure_1b import claim_planning_fails_for_all_weights
lazy from verify.report.figures.plots import FORMATS, render_plot
lazy from verify.report.text.terminal import print_line, print_witness
lazy from verify.report.text.verdict_text import format_reason_briefly
lazy from verify.run.evidence import build_replayed_witness
lazy from verify.run.replay import ReplayedWitness
lazy from verify.run.witness import encode_witness

MAX_PERIOD = 1_000_000

_out_option = parameters.add_file_option("--out", help="Write the witness to this file.")


def _add_discount_option(default: str) -> parameters.Decorator:
    return parameters.add_number_option("--discount", default=default, help="The discount, from 0 to below 1.")


def _add_eps_option(default: str) -> parameters.Decorator:
    return parameters.add_number_option("--eps", default=default, help="ε, above 0.")


@click.group(cls=CommandGroup)
def generate_witness() -> None:
    """Build a counterexample from a family's parameters."""


@generate_witness.command("figure-1a")
@_add_discount_option("9/10")
@parameters.add_number_option("--best", default="2", help="The reward of action a1 in both merged states.")
@parameters.add_number_option("--first", default="1", help="The reward of action a2 in the first.")
@parameters.add_number_option("--second", default="0", help="The reward of action a2 in the second.")
@parameters.add_number_option("--exploration", default="1/10", help="The probability of a random action.")
@parameters.add_file_option("--plot", help="Draw the run of Figure 1(c): .svg, .png or .pdf.")
@click.option(
    "--period",
    type=click.IntRange(1, MAX_PERIOD),
    metavar="INTEGER",
    default=2_000,
    help="The run's steps under each policy.",
)
@parameters.add_number_option("--step-size", default="1/10", help="The run's constant step size.")
@click.option("--seed", default=0, help="The run's seed.")
@_out_option
@parameters.json_option
def generate_figure_1a(
    discount: str,
    best: str,
    first: str,
    second: str,
    exploration: str,
    plot: Path | None,
    period: int,
    step_size: str,
    seed: int,
    out: Path | None,
    as_json: bool,
) -> None:
    """Under a*, the value that Q-learning gives a suboptimal action depends on the behaviour."""

    models.validate_output_paths([], [out, plot])
    figure = Figure1a(
        **_parse_numbers(discount=discount, best=best, first=first, second=second, exploration=exploration)
    )
    if not 0 < (rate := to_rational(step_size, "--step-size")) <= 1:
        raise InputError("--step-size must be above 0 and at most 1")
    if plot:
        if (file_format := plot.suffix.lower()[1:]) not in FORMATS:
            raise InputError(f"--plot must end in one of {', '.join(f'.{suffix}' for suffix in FORMATS)}")
        try:
            image_bytes = render_plot(build_figure_1c(figure, period, float(rate), seed), file_format)
        except OverflowError:
            raise InputError("the rewards are too large to plot") from None
        write_file_atomically(plot, image_bytes)
        models.print_written_path(plot)
    _emit_witness(
        claim_q_learning_chatters,
        figure.build_example(),
        "first ≠ second, neither above best, and exploration < 1",
        out,
        as_json,
    )


@generate_witness.command("figure-1b")
@_add_discount_option("9/10")
@parameters.add_number_option(
    "--bait", default="1/2", help="The reward for going from the start to the worse merged state."
)
@parameters.add_number_option("--low", default="1", help="The value of the worse merged state.")
@parameters.add_number_option("--high", default="2", help="The value of the better one.")
@_out_option
@parameters.json_option
def generate_figure_1b(discount: str, bait: str, low: str, high: str, out: Path | None, as_json: bool) -> None:
    """Under π*, planning fails for every weighting."""

    example = build_figure_1b(**_parse_numbers(discount=discount, bait=bait, low=low, high=high))
    _emit_witness(claim_planning_fails_for_all_weights, example, "0 < bait < discount · (high − low)", out, as_json)


@generate_witness.command("gadget")
@parameters.model_parameters
@parameters.add_file_option("--blocks", help="A JSON or CSV file with the blocks.")
@parameters.add_number_option(
    "--share", default="1/2", help="The bait, as a share of the discounted gap between the merged values."
)
@_out_option
@parameters.json_option
def generate_gadget(
    model: str,
    discount: str | None,
    options: Sequence[str],
    costs: bool,
    blocks: Path | None,
    share: str,
    out: Path | None,
    as_json: bool,
) -> None:
    """Extend any model so that a merge that is not a* fails (Theorem 6)."""

    models.validate_output_paths([model, blocks], [out])
    try:
        with models.show_progress():
            mdp = models.load_model(model, discount, options, costs)
            if not blocks and mdp.blocks is None:
                raise InputError(f"{model} has no blocks: give them with --blocks FILE")
            extended = gadget(apply_blocks_file(mdp, blocks) if blocks else mdp, share=share)
    except NoFailureError as error:
        _exit_without_witness([f"{error}."], as_json)
    for note in extended.notes:
        print_error(note)
    if is_within_witness_limit(extended):
        _emit_witness(claim_merge_fails, Example([extended]), "a merge that is not a*", out, as_json)
    else:
        _emit_model(extended, out, as_json)


@generate_witness.command("r-max-chain")
@_add_discount_option("19/20")
@parameters.add_number_option("--kappa", default="1/1000", help="The self-loop reward in the two merged states.")
@parameters.add_number_option("--rmax", default="1/10", help="The self-loop reward in the goal.")
@_add_eps_option("1/10")
@click.option("--known-after", default=1, help="The tries after which R-Max knows a pair.")
@_out_option
@parameters.json_option
def generate_r_max_chain(
    discount: str, kappa: str, rmax: str, eps: str, known_after: int, out: Path | None, as_json: bool
) -> None:
    """R-Max through a valid Q*-ε abstraction errs for ever."""

    example = build_r_max_chain_example(
        **_parse_numbers(discount=discount, kappa=kappa, rmax=rmax, eps=eps), known_after=known_after
    )
    requirement = "a valid merge, so discount · rmax ≤ eps, and a goal that is worth more than looping, by over eps"
    _emit_witness(claim_unbounded_mistakes, example, requirement, out, as_json)


@generate_witness.command("tight-loss")
@_add_discount_option("1/2")
@_add_eps_option("1")
@_out_option
@parameters.json_option
def generate_tight_loss(discount: str, eps: str, out: Path | None, as_json: bool) -> None:
    """A Q*-ε abstraction loses exactly 2 ε / (1 − γ)²."""

    _emit_witness(
        claim_loss_bound_tight,
        build_tight_loss_example(**_parse_numbers(discount=discount, eps=eps)),
        "a discount above 0",
        out,
        as_json,
    )


@generate_witness.command("tight-size")
@click.option("--actions", default=2, help="The number of actions.")
@_add_eps_option("1")
@_out_option
@parameters.json_option
def generate_tight_size(actions: int, eps: str, out: Path | None, as_json: bool) -> None:
    """Buckets need exactly 2^actions times the blocks of a Q*-ε abstraction."""

    _emit_witness(
        claim_size_bound_tight,
        build_tight_size_example(actions, **_parse_numbers(eps=eps)),
        "two actions or more",
        out,
        as_json,
    )


@generate_witness.command("union-bound")
@click.option("--tasks", default=7, help="The number of tasks, and of states.")
@_add_discount_option("9/10")
@_out_option
@parameters.json_option
def generate_union_bound(tasks: int, discount: str, out: Path | None, as_json: bool) -> None:
    """A PAC abstraction whose every merged pair is usually right is wrong in every task."""

    example = build_union_bound_example(tasks, **_parse_numbers(discount=discount))
    _emit_witness(claim_loss_bound_without_eps, example, "(tasks − 6) / (1 − discount) > tasks − 1", out, as_json)


@generate_witness.command("all-pairs")
@click.option("--states", default=15, help="The number of states.")
@parameters.add_number_option(
    "--unpaid", default="861/1000", help="The probability that a state has zero reward in a task."
)
@parameters.add_number_option("--delta", default="37/50", help="δ, above ε and at most 1.")
@_add_eps_option("1/2")
@click.option("--samples", default=4, help="The number of sampled tasks.")
@_out_option
@parameters.json_option
def generate_all_pairs(
    states: int, unpaid: str, delta: str, eps: str, samples: int, out: Path | None, as_json: bool
) -> None:
    """Enough tasks for one pair of states are too few for all pairs."""

    example = build_independent_rewards_example(
        states, **_parse_numbers(unpaid=unpaid, delta=delta, eps=eps), samples=samples
    )
    _emit_witness(claim, example, "samples ≥ ln(2 / delta) / eps², and enough states", out, as_json)


def _parse_numbers(**texts: str) -> dict[str, Any]:
    numbers = {name: to_rational(text, f"--{name}") for name, text in texts.items()}
    if not 0 <= numbers.get("discount", 0) < 1:
        raise InputError("--discount must be at least 0 and below 1")
    if numbers.get("eps", 1) <= 0:
        raise InputError("--eps must be above 0")
    return numbers


def _emit_witness(claim: Claim, example: Example, requirement: str, out: Path | None, as_json: bool) -> None:

    witness = find_first_witness(claim.statement, example)
    if isinstance(witness, NoWitness):
        _exit_without_witness(
            [f"the family needs {requirement}.", *map(format_reason_briefly, witness.reasons)], as_json
        )
    document, replayed = build_replayed_witness(claim, witness)
    _write_output(document, encode_witness, lambda: _print_witness(claim, replayed), out, as_json)


def _print_witness(claim: Claim, replayed: ReplayedWitness) -> None:

    print_line(console := Console(), f"{claim.id} is {replayed.verdict}: {claim.summary}")
    print_witness(console, replayed)


def _emit_model(mdp: Mdp, out: Path | None, as_json: bool) -> None:
    """Output a model that exceeds the size limit of a witness's dense tables, after an audit confirms its loss."""

    with models.show_progress():
        result = audit_without_sympy(mdp)
    if result.safe is not False:
        raise InternalError("the audit finds no loss in the model that the gadget made")
    note = (
        f"An optimal abstract policy loses {format_readable(result.loss.at_least)} in state {result.loss.state!r}. "
        "The model is too large for a witness file, so check it with `mdp-verify audit`, not `replay`."
    )
    _write_output(to_document(mdp, note), encode_document, lambda: print(note), out, as_json)


def _write_output(
    document: Any, encode: Callable[[Any], bytes], show: Callable[[], None], out: Path | None, as_json: bool
) -> None:
    if out:
        write_file_atomically(out, encode(document))
    if as_json:
        print_json(document)
    else:
        show()
    models.print_written_path(out)


def _exit_without_witness(reasons: list[str], as_json: bool) -> NoReturn:
    if as_json:
        print_json({"witness": None, "reasons": reasons})
    print_error("These parameters give no failure: " + "\n  ".join(reasons))
    sys.exit(ExitStatus.FAILED)
