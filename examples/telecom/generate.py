"""A week of session records: 77 columns, of which those that no question needs are empty."""

from pathlib import Path
from random import Random

from runner import made_up

APP_TYPES = range(1, 13)
GOOD_STATUSES = [200] * 40 + [10, 15, 32, 38, 48, 55, 199, 206, 302, 304, 306]
BAD_STATUSES = [404, 500, 503] * 4 + [0, 9, 16, 31, 39, 47, 56, 198, 207, 301, 303, 305, 307]
SPOILERS = [
    made_up.cut_short,
    made_up.with_column(20, "pending", "|"),
    made_up.with_column(35, "12kB", "|"),
]


def generate(rng: Random, lines: int, folder: Path) -> None:
    app_type = made_up.favouring_first(rng, rng.sample(APP_TYPES, len(APP_TYPES)))
    # The usual bytes, the usual delay and the share of failures.
    traits = {
        app: (rng.uniform(2e4, 4e5), rng.uniform(80, 900), rng.uniform(0.01, 0.25))
        for app in APP_TYPES
    }

    def session(time: int) -> str:
        app = app_type()
        size, delay, failures = traits[app]
        start, down = time * 1000 + rng.randrange(1000), int(rng.expovariate(1 / size))
        columns = {
            17: rng.randrange(100_000, 100_400),
            19: 103 if rng.random() < 0.85 else rng.choice([100, 101, 105]),
            20: start,
            21: start + int(rng.expovariate(1 / delay)),
            23: app,
            24: rng.randrange(1, 30),
            27: f"10.{rng.randrange(256)}.{rng.randrange(256)}.{rng.randrange(1, 255)}",
            29: rng.randrange(1024, 65536),
            31: f"203.0.113.{rng.randrange(1, 255)}",
            33: 80,
            34: int(down * rng.uniform(0.02, 0.3)),
            35: down,
            40: int(rng.expovariate(1) * failures * 6),
            41: int(rng.expovariate(1) * failures * 20),
            55: rng.choice(BAD_STATUSES if rng.random() < failures else GOOD_STATUSES),
            59: f"app{app}.example.com",
            68: rng.randrange(1, 4) if rng.random() < 0.02 else 0,
        }
        return "|".join(str(columns.get(number, "")) for number in range(1, 78))

    for day, times in made_up.week(rng, lines):
        sessions = made_up.spoil(rng, map(session, times), SPOILERS)
        made_up.write_lines(folder / f"spool/sessions-{day}.csv", sessions)
