"""A week of JSON events, some of which come hours late."""

import json
from pathlib import Path
from random import Random

from runner import made_up

CLIENTS = [
    ("Android", "Chrome", ["124", "123", "122"]),
    ("iOS", "Safari", ["17.4", "16.6"]),
    ("Windows", "Chrome", ["124", "123"]),
    ("Windows", "Edge", ["124", "123"]),
    ("macOS", "Safari", ["17.4"]),
    ("Android", "Opera", ["81"]),
    ("Linux", "Firefox", ["125", "115"]),
]
SPOILERS: list[made_up.Spoiler] = [
    made_up.cut_short,
    lambda line: line.replace('"user"', '"guest"'),
    lambda line: json.dumps(json.loads(line) | {"time": "just now"}),
]


def generate(rng: Random, lines: int, folder: Path) -> None:
    client = made_up.favouring_first(rng, CLIENTS)
    province = made_up.favouring_first(rng, list(made_up.CITIES))

    def device(user: int) -> dict[str, str]:
        platform, browser, versions = client()
        version = min(rng.randrange(len(versions)), rng.randrange(len(versions)))
        software = {"platform": platform, "browser": browser, "version": versions[version]}
        return {"user": f"u{user:06}", **software, "province": province()}

    users = lines // 8 + 1
    visitor = made_up.favouring_first(rng, [device(n % users) for n in range(users * 5 // 4)], 0.6)

    def event(time: int) -> str:
        delay = rng.randrange(3 * 3600) if rng.random() < 0.02 else 0
        time = max(time - delay, int(made_up.MONDAY.timestamp()))
        return json.dumps({**visitor(), "time": time * 1000 + rng.randrange(1000)})

    for day, times in made_up.week(rng, lines):
        events = made_up.spoil(rng, map(event, times), SPOILERS)
        made_up.write_lines(folder / f"spool/events-{day}.jsonl", events)
