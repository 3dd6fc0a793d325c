"""What the generators share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta, timezone
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import TypeVar

T = TypeVar("T")
Spoiler = Callable[[str], str]

CHINA = timezone(timedelta(hours=8))
MONDAY = datetime(2024, 4, 22, tzinfo=CHINA)
DAY_WEIGHTS = [90, 94, 92, 97, 103, 116, 108]
HOUR_WEIGHTS = [4, 2, 1, 1, 1, 2, 3, 5, 7, 9, 10, 10, 12, 11, 9, 9, 9, 9, 10, 12, 15, 16, 13, 8]
BAD_SHARE = 0.005
CITIES = {
    "Guangdong": ["Shenzhen", "Guangzhou", "Foshan"],
    "Zhejiang": ["Hangzhou", "Ningbo"],
    "Jiangsu": ["Nanjing", "Suzhou", "Wuxi"],
    "Shanghai": ["Shanghai"],
    "Beijing": ["Beijing"],
    "Shandong": ["Qingdao", "Jinan"],
    "Sichuan": ["Chengdu", "Mianyang"],
    "Hubei": ["Wuhan", "Yichang"],
    "Fujian": ["Xiamen", "Fuzhou"],
    "Henan": ["Zhengzhou", "Luoyang"],
    "Liaoning": ["Dalian", "Shenyang"],
    "Yunnan": ["Kunming"],
}


def favouring_first(rng: Random, choices: Sequence[T], skew: float = 0.8) -> Callable[[], T]:
    """Draws from a Zipf distribution, as popularity tends to be."""
    weights = list(accumulate(rank**-skew for rank in range(1, len(choices) + 1)))
    return lambda: rng.choices(choices, cum_weights=weights)[0]


def week(rng: Random, lines: int) -> Iterator[tuple[str, list[int]]]:
    """Seven dates, each with its share of LINES times in epoch seconds, in order."""
    ends = [lines * weight // sum(DAY_WEIGHTS) for weight in accumulate(DAY_WEIGHTS, initial=0)]
    for day in range(7):
        midnight = MONDAY + timedelta(days=day)
        start = int(midnight.timestamp())
        hours = rng.choices(range(24), HOUR_WEIGHTS, k=ends[day + 1] - ends[day])
        yield str(midnight.date()), sorted(start + h * 3600 + rng.randrange(3600) for h in hours)


def spoil(rng: Random, lines: Iterable[str], spoilers: Sequence[Spoiler]) -> Iterator[str]:
    """Damages one line in 200."""
    for line in lines:
        yield rng.choice(spoilers)(line) if rng.random() < BAD_SHARE else line


def cut_short(line: str) -> str:
    return line[: len(line) // 3]


def with_column(number: int, value: str, delimiter: str = ",") -> Spoiler:
    def replace(line: str) -> str:
        columns = line.split(delimiter)
        columns[number - 1] = value
        return delimiter.join(columns)

    return replace


def write_lines(file: Path, lines: Iterable[str], encoding: str = "utf-8") -> None:
    with file.open("w", encoding=encoding) as text:
        text.writelines(f"{line}\n" for line in lines)
