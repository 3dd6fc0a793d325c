"""The table `calendar`, by which a query shows a day or an hour without events as zero."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from itertools import pairwise
from pathlib import Path

from .engines import Engine
from .example import Table
from .lists import add_list

# A longer gap comes from a stray date. Filling it would bury the real figures in zeros.
LONGEST_GAP = timedelta(days=366)


def add_calendar(engine: Engine, table: Table, out: Path) -> None:
    """Every `day`, or `day` and `hour`, from the table's first partition to its last."""
    names = list(table.partitions)
    if names not in (["day"], ["day", "hour"]):
        return
    found = engine.query(f"SELECT DISTINCT {', '.join(names)} FROM {table.name}").rows
    starts = sorted(datetime.combine(day, time(*hour)) for day, *hour in found)
    step = timedelta(hours=1) if "hour" in names else timedelta(days=1)
    rows = ((start.date(), start.hour)[: len(names)] for start in without_gaps(starts, step))
    add_list(engine, Table("calendar", "csv", table.partitions), rows, out)


def without_gaps(starts: list[datetime], step: timedelta) -> Iterator[datetime]:
    for start, later in pairwise(starts):
        steps = (later - start) // step if later - start <= LONGEST_GAP else 1
        yield from (start + number * step for number in range(steps))
    yield from starts[-1:]
