"""The small CSV lists that queries join with, such as the shop's users."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from . import Failure
from .engines import Engine
from .example import Table


def read_list(table: Table, file: Path) -> Iterator[list[str]]:
    """Its rows, without a title row or empty ones. The first column is the key."""
    names = list(table.columns)
    seen: dict[str, int] = {}
    with file.open(encoding="utf-8-sig", newline="") as text:
        reader = csv.reader(text, skipinitialspace=True)
        try:
            for row in reader:
                cells, where = [cell.strip() for cell in row], f"{file}, line {reader.line_num}"
                if not any(cells) or cells[0].lower() == names[0]:
                    continue
                if len(cells) != len(names):
                    raise Failure(f"{where}: expected the columns {','.join(names)}")
                # A join would count that key's events twice.
                if seen.setdefault(cells[0], reader.line_num) != reader.line_num:
                    raise Failure(f"{where}: the same {names[0]} as on line {seen[cells[0]]}")
                yield cells
        except (UnicodeDecodeError, csv.Error) as error:
            raise Failure(f"{file}: {error}; save it as CSV in UTF-8") from error


def write_csv(file: Path, rows: Iterable[Sequence[object]]) -> None:
    file.parent.mkdir(exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text, lineterminator="\n").writerows(rows)


def add_list(engine: Engine, table: Table, rows: Iterable[Sequence[object]], out: Path) -> None:
    file = out / "lists" / f"{table.name}.csv"
    write_csv(file, rows)
    engine.attach(table, str(file))
