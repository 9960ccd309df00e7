"""Read a partition from a JSON or CSV blocks file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from verify.errors import InputError
from verify.formats.json_text import check_keys, parse_json
from verify.formats.named import apply_partition
from verify.formats.sources import add_source_to_errors, decompress_source
from verify.formats.table import (
    SUFFIXES,
    HeaderSchema,
    check_letter_case,
    normalize_integers,
    normalize_numbers,
    normalize_text,
    read_table,
)
from verify.mdp.model import Mdp

_HEADINGS = HeaderSchema(
    {
        "state": {"state", "idstate", "groundstate"},
        "block": {"block", "idblock", "abstractstate", "cluster", "group"},
        "weight": {"weight", "weights", "w"},
    },
    required=("state", "block"),
    may_be_empty=("weight",),
    may_be_absent=True,
)


def apply_blocks_file(mdp: Mdp, path: Path) -> Mdp:
    """Return `mdp` with its blocks and weights replaced by those in the JSON or CSV file at `path`."""
    with add_source_to_errors(path), decompress_source(path) as plain_path:
        if plain_path.suffix.lower() in SUFFIXES:
            return apply_partition(mdp, *_read_blocks_table(plain_path, mdp.states))
        return apply_partition(mdp, *_read_blocks_document(parse_json(plain_path.read_bytes())))


def _read_blocks_table(path: Path, states: Sequence[str]) -> tuple[object, object]:
    table = read_table(path, _HEADINGS)
    columns = table.columns
    if "weight" not in columns:  # a misspelt "weight" must not mean uniform weights
        check_keys(table.ignored, _HEADINGS.aliases, "column")
    state, block = columns["state"], columns["block"]
    canonical_names = {normalize_text(name): name for name in states} | dict(zip(states, states, strict=True))
    cells = (
        state.cells if canonical_names.keys() >= set(state.cells) else normalize_integers(state.cells) or state.cells
    )
    distinct_names = [canonical_names.get(cell, cell) for cell in cells]
    names = [distinct_names[code] for code in state.codes.tolist()]
    labels = normalize_integers(block.cells) or block.cells
    check_letter_case(labels, "blocks")
    blocks: dict[str, list[str]] = {}
    for name, code in zip(names, block.codes.tolist(), strict=True):
        blocks.setdefault(labels[code], []).append(name)
    weights = {}
    if weight := columns.get("weight"):
        (numbers,) = normalize_numbers(weight)
        weights = {name: numbers[c] for name, c in zip(names, weight.codes.tolist(), strict=True) if weight.cells[c]}
    return list(blocks.values()), weights or None


def _read_blocks_document(document: object) -> tuple[object, object]:
    if not isinstance(document, Mapping):
        return document, None
    if "abstractions" in document:
        return _read_abstract_output(document["abstractions"])
    check_keys(document, ("blocks", "weights", "note"))
    if "blocks" not in document:
        raise InputError("the key 'blocks' is missing")
    return document["blocks"], document.get("weights")


def _read_abstract_output(abstractions: object) -> tuple[object, object]:
    """Read the blocks and weights from the key "abstractions" of the output of `abstract --json`."""
    if not isinstance(abstractions, Mapping) or not abstractions:
        raise InputError("the key 'abstractions' must map a type to its result, as `abstract --json` prints it")
    if len(abstractions) > 1:
        raise InputError(
            f"the file has {len(abstractions)} abstractions ({', '.join(abstractions)}): "
            "run `abstract` with one --type, or with --max-loss"
        )
    ((kind, result),) = abstractions.items()
    if not isinstance(result, Mapping) or "blocks" not in result:
        raise InputError(f"the key 'blocks' is missing from the abstraction {kind!r}")
    return result["blocks"], result.get("weights")
