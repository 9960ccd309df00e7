"""The arguments and options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from verify.cli.console import reserve_stdout_for_json

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]

PATH = click.Path(path_type=Path)


def combine_parameters(*decorators: Decorator) -> Decorator:
    """Return one decorator that declares the parameters of `decorators`, in order."""
    return lambda function: reduce(lambda decorated, decorate: decorate(decorated), reversed(decorators), function)


def add_flag(*names: str, help: str, **settings: Any) -> Decorator:
    return click.option(*names, is_flag=True, help=help, **settings)


def add_file_option(*names: str, help: str, **settings: Any) -> Decorator:
    return click.option(*names, type=PATH, metavar="FILE", help=help, **settings)


def add_directory_option(*names: str, help: str, **settings: Any) -> Decorator:
    return click.option(*names, type=PATH, metavar="DIR", help=help, **settings)


def add_number_option(*names: str, help: str, **settings: Any) -> Decorator:
    """The command receives the text, and parses it as an exact rational."""
    return click.option(*names, metavar="NUMBER", help=help, **settings)


def add_timeout_option(help: str) -> Decorator:
    return click.option("--timeout", type=float, metavar="SECONDS", help=help)


json_option = add_flag(
    "--json",
    "as_json",
    help="Print one JSON document, and nothing else, on standard output.",
    callback=reserve_stdout_for_json,
)

# Commands on claims
selectors_argument = click.argument(
    "selectors", nargs=-1, required=True, metavar="SELECTOR...", help="Ids, globs or your .py files."
)
seed_option = click.option("--seed", default=0, help="The same seed gives the same verdicts and witnesses.")
claim_timeout_option = add_timeout_option("Seconds for each claim, and for loading each file; by default 120 × effort.")
cvc5_option = add_flag("--cvc5", help="Have cvc5 check every step of every proof too.")
claim_files_option = add_file_option("--claims", multiple=True, help="A .py file with the claims that the files name.")

# Commands on models
model_parameters = combine_parameters(
    click.argument("model", help="A model file, gym:ID or domain:NAME."),
    add_number_option("--discount", help="Supply or override the discount, as 0.95 or 19/20."),
    click.option(
        "--option",
        "-o",
        "options",
        multiple=True,
        metavar="NAME=VALUE",
        help="An option of the source, as is_rainy=true.",
    ),
    add_flag("--costs", help="Take the rewards as costs to minimise."),
)
goal_options = combine_parameters(
    click.option("--start", multiple=True, metavar="STATE", help="A start state; several are equally likely."),
    click.option(
        "--target",
        metavar="CONDITION",
        help="Optimise the total reward until this label or condition, or its probability.",
    ),
)
start_only_option = add_flag("--start-only", help="Limit only the loss from the start.")
eps_option = add_number_option("--eps", help="Also the type Q*-eps, with this eps.")
buckets_option = click.option("--buckets", "width", metavar="WIDTH", help="Also the type Q*-buckets, with this width.")
search_effort_option = click.option(
    "--effort",
    type=click.IntRange(min=1),
    default=1,
    metavar="INTEGER",
    help="Multiply the limits of the NP-hard searches.",
)
write_option = add_file_option("--write", help="Write the abstract MDP as a model file.")
