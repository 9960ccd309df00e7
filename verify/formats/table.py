"""Read a CSV file into columns by header name, accepting common spreadsheet dialects."""

import csv
import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice, product
from pathlib import Path
from unicodedata import normalize
lazy from _csv import Reader

import numpy as np

from verify.core.numbers.rationals import UnquotedNumber
from verify.errors import InputError
from verify.formats.named import format_value
from verify.formats.raw_model import Codes, check_size, create_index_map

SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = "\t;|, "  # ordered from least to most likely to occur inside a cell
_MAX_HEADER_COLUMNS = 200
_LINES_ABOVE_HEADER = 100
_ROW_BATCH_SIZE = 500  # few enough to stay in the processor's cache
_INTEGERS = re.compile(r"(?:(?:0|[1-9]\d{0,8}+)(?:,(?!\Z)|\Z))++", re.ASCII)
_NUMBER_LIKE = re.compile(r"[+-]?\.?\d[\d.,/eE% +-]*")
# Three zeros after the mark may be a thousand. NumPy's savetxt writes 12 as 1.200000000000000000e+01.
_INTEGER_PATTERN = re.compile(r"-?\d+(?:[.,](?!000\Z)0+)?|-?\d\.\d{1,30}e\+\d\d", re.ASCII)
_DIGIT_GROUP_SPACE = re.compile(r"(?<=\d)[\xa0\u202f](?=\d{3}(?!\d))")  # how some locales group thousands
# A spreadsheet evaluates such a cell. Leading apostrophes match too, so that escaping is reversible.
_FORMULA = re.compile(r"'*\s*(?!-\d+(?:\.\d+)?\Z)[=+@-]")
_THOUSANDS = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+", re.ASCII) for mark in ",."}


@dataclass(frozen=True)
class CsvColumn:
    cells: list[str]  # distinct values; a value may occur twice
    codes: Codes  # per row


@dataclass(frozen=True)
class CsvTable:
    columns: dict[str, CsvColumn]
    ignored: list[str]  # the headings of the other columns


@dataclass(frozen=True)
class HeaderSchema:
    aliases: Mapping[str, Collection[str]]  # per column, in lower case and without punctuation
    required: Sequence[str]
    may_be_empty: Collection[str] = ()
    may_be_absent: bool = False  # with no header, the columns come in the order of `spellings`
    keeps_other_columns: bool = False  # read them under their own headings; their cells may be empty

    def match_column(self, cell: str) -> str | None:
        word = re.sub(r"[^a-z0-9']", "", re.sub("[’′]", "'", cell.lower()))
        return next((name for name, aliases in self.aliases.items() if word in aliases), None)


@dataclass(frozen=True)
class _Header:
    separator: str
    cells: list[str]
    line: int  # 0 if the file has none


def read_table(path: Path, schema: HeaderSchema) -> CsvTable:
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            leading_lines = list(islice(stream, _LINES_ABOVE_HEADER))
            header = _find_header(leading_lines, schema)
            column_indices = _find_column_indices(header, schema)
            rows = _create_csv_reader(chain(leading_lines[header.line :], stream), header.separator)
            columns = _collect_columns(_iterate_column_batches(rows, header, column_indices, schema), column_indices)
    except csv.Error as error:
        raise InputError(f"not a readable table: {error}") from None
    return CsvTable(columns, [cell.strip() for cell in header.cells if cell.strip() and not schema.match_column(cell)])


def _create_csv_reader(lines: Iterable[str], separator: str) -> Reader:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(lines: Sequence[str], schema: HeaderSchema) -> _Header:
    if any("\0" in line for line in lines):
        raise InputError("not UTF-8 text; save it as UTF-8")
    best_match: set[str | None] = set()
    for separator, (line_number, line) in product(_SEPARATORS, enumerate(lines, 1)):
        if separator not in line and len(schema.required) + schema.keeps_other_columns > 1:
            continue
        cells = next(_create_csv_reader([line.removeprefix("# ")], separator), [])  # as NumPy's savetxt writes a header
        matched_columns = set(map(schema.match_column, cells[:_MAX_HEADER_COLUMNS])) - {None}
        if matched_columns.issuperset(schema.required) and len(cells) > schema.keeps_other_columns:
            _check_titles(_create_csv_reader(lines[: line_number - 1], separator), len(cells))
            return _Header(separator, cells, line_number)
        best_match = max(best_match, matched_columns, key=len)
    if len(best_match) > 1:
        raise InputError(
            f"the header has no column for {' or '.join(n for n in schema.required if n not in best_match)}"
        )
    if schema.may_be_absent and (first := next(filter(str.strip, lines), None)):
        return _Header(next((mark for mark in _SEPARATORS if mark in first), ","), list(schema.aliases), 0)
    raise InputError(f"found no header that names the columns {', '.join(schema.required)}")


def _check_titles(rows: Iterable[list[str]], width: int) -> None:
    """Reject data in the skipped `rows` above the header, which occurs when a file has been sorted."""
    for row_number, row in enumerate(rows, 1):
        if len(row) == width and sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in row) > 1:
            raise InputError(f"row {row_number} looks like data, but is above the header")


def _find_column_indices(header: _Header, schema: HeaderSchema) -> dict[str, int]:
    column_indices: dict[str, int] = {}
    for column_index, cell in enumerate(header.cells):
        name = schema.match_column(cell) or (normalize_text(cell) if schema.keeps_other_columns else None)
        if name and column_indices.setdefault(name, column_index) != column_index:
            raise InputError(
                f"the columns {format_value(header.cells[column_indices[name]])} and {format_value(cell)} "
                f"both give the {name}"
            )
    return column_indices


def _iterate_column_batches(
    rows: Reader, header: _Header, column_indices: Mapping[str, int], schema: HeaderSchema
) -> Iterator[list[Sequence[str]]]:
    """Yield the columns of each batch of rows. Only irregular batches are normalized row by row."""
    required_indices = {
        name: column_index
        for name, column_index in column_indices.items()
        if name in schema.aliases and name not in schema.may_be_empty
    }
    row_count, line_count = header.line, 0
    while batch := list(islice(rows, _ROW_BATCH_SIZE)):
        if rows.line_num - line_count > len(batch):
            _check_quotes(batch, row_count + 1, header.separator, len(required_indices))
        is_regular = set(map(len, batch)) == {len(header.cells)} and header.cells not in batch
        columns: list[Sequence[str]] = list(zip(*batch, strict=False))
        if not (is_regular and all(all(map(str.strip, columns[index])) for index in required_indices.values())):
            normalized_rows = (
                _normalize_row(row, row_number, header, required_indices)
                for row_number, row in enumerate(batch, row_count + 1)
            )
            columns = list(zip(*filter(None, normalized_rows), strict=False))
        if columns:
            yield columns
        row_count, line_count = row_count + len(batch), rows.line_num
        check_size(transitions=row_count)


def _check_quotes(rows: Iterable[list[str]], first_row_number: int, separator: str, min_cell_count: int) -> None:
    """Reject an unclosed quote, detected as a cell that contains a line of at least `min_cell_count` cells."""
    for row_number, row in enumerate(rows, first_row_number):
        continuation_lines = (line for cell in row for line in cell.splitlines()[1:])
        if any(line.count(separator) >= min_cell_count - 1 for line in continuation_lines):
            raise InputError(
                f"row {row_number} has an unclosed quote that spans the following rows; close it or remove it"
            )


def _normalize_row(row: list[str], row_number: int, header: _Header, required_indices: Mapping[str, int]) -> list[str]:
    width = len(header.cells)
    row = row + [""] * (width - len(row))
    empty = [name for name, column_index in required_indices.items() if not row[column_index].strip()]
    if not "".join(row).strip() or row == header.cells or (empty and row[0].lstrip().startswith("#")):
        return []
    if "".join(row[width:]).strip():
        raise InputError(f"row {row_number} has more cells than the header; quote any that holds {header.separator!r}")
    if empty:
        raise InputError(f"row {row_number} has no {empty[0]}: {format_value(header.separator.join(row))}")
    return row


class _ColumnCollector:
    """Accumulates one column. Leading integer cells are stored in an array to avoid a large dictionary."""

    def __init__(self) -> None:
        self._integers, self._codes, self._index = array("i"), array("i"), create_index_map()

    def add_cells(self, cells: Sequence[str]) -> None:
        if not self._index and _INTEGERS.fullmatch(text := ",".join(cells)) and text.count(",") < len(cells):
            self._integers.frombytes(np.fromstring(text, dtype=np.intc, sep=",").tobytes())
        else:
            self._codes.fromlist(list(map(self._index.__getitem__, cells)))

    def to_column(self) -> CsvColumn:
        distinct, codes = np.unique(self._integers, return_inverse=True)
        cells = [*map(str, distinct.tolist()), *map(normalize_text, self._index)]
        return CsvColumn(cells, np.concatenate([codes, np.asarray(self._codes) + len(distinct)], dtype=np.int32))


def _collect_columns(batches: Iterable[list[Sequence[str]]], column_indices: Mapping[str, int]) -> dict[str, CsvColumn]:
    collectors = {name: _ColumnCollector() for name in column_indices}
    for columns in batches:
        for name, collector in collectors.items():
            collector.add_cells(columns[column_indices[name]])
    return {name: collector.to_column() for name, collector in collectors.items()}


def normalize_text(cell: str) -> str:
    text = normalize("NFC", cell.strip())
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell`. `tidy_text` removes it."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def check_letter_case(names: Iterable[str], kind: str) -> None:
    """Reject `names` that differ only in case: names are undeclared, so a typo would create a new one."""
    seen: dict[str, str] = {}
    for name in names:
        if (previous_name := seen.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"the {kind} {format_value(previous_name)} and {format_value(name)} differ only in case; use "
                "one spelling"
            )


def normalize_integers(cells: Sequence[str]) -> list[str] | None:
    """Return `cells` without ".0" suffixes or exponents, or None unless all are integers."""
    names = []
    for cell in cells:
        if not (cell.isascii() and cell.isdigit()):
            if (
                not _INTEGER_PATTERN.fullmatch(cell)
                or (number := Decimal(cell.replace(",", "."))) != number.to_integral()
            ):
                return None
            cell = f"{number.to_integral():zf}"
        names.append(cell)
    return names


def normalize_numbers(*columns: CsvColumn) -> list[list[UnquotedNumber]]:
    """Normalize decimal commas, thousands separators and percentages. All `columns` together disambiguate 1,234."""
    cells = [[_DIGIT_GROUP_SPACE.sub("", cell.replace("−", "-")) for cell in column.cells] for column in columns]
    marks = set(map(_detect_decimal_mark, chain(*cells))) - {""}
    return [[UnquotedNumber(_normalize_number(cell, marks)) for cell in column] for column in cells]


def _detect_decimal_mark(cell: str) -> str:
    """Return the decimal mark of `cell`, or "" if it is absent or ambiguous."""
    if (last := max(cell.rfind(","), cell.rfind("."))) < 0:
        return ""
    return "" if _THOUSANDS[cell[last]].fullmatch(cell.rstrip("% \xa0")) else cell[last]


def _normalize_number(cell: str, marks: Collection[str]) -> str:
    if cell.endswith("%"):
        return _normalize_number(cell.rstrip("%").rstrip(), marks) + "e-2" if cell.count("%") == 1 else cell
    if "," not in cell and "," not in marks:
        return cell
    if not (mark := _detect_decimal_mark(cell)):
        if "," not in cell and "." not in cell:
            return cell
        if len(marks) != 1:
            raise InputError(
                f"{format_value(cell)} could have a decimal mark or a thousands separator; write 1234 or 1.2340"
            )
        (mark,) = marks
    integer_part, point, fraction = cell.partition(mark)
    thousands_separator = ",.".replace(mark, "")
    if _THOUSANDS[thousands_separator].fullmatch(integer_part):
        integer_part = integer_part.replace(thousands_separator, "")
    return f"{integer_part}.{fraction}" if point else integer_part
