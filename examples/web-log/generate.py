"""A week's access log, and a made-up GeoIP database for it."""

from datetime import datetime
from functools import lru_cache
from pathlib import Path
from random import Random

from mmdb_writer import MMDBWriter
from netaddr import IPSet

from runner import made_up

# 198.18.0.0/15 is set aside for tests, so no real address gets a false place.
PLACES = [(province, city) for province, cities in made_up.CITIES.items() for city in cities]
NETWORKS = {f"198.18.{number}": place for number, place in enumerate(PLACES)}
UNLISTED_NETWORK = "198.19.0"
PAGES = ["/", "/cart", "/search?q=tea", "/item/", "/login?next=/item/1000.html"]
DEVICES = ["Android", "iPhone", "Windows", "Mac", "iPad"]
SPOILERS: list[made_up.Spoiler] = [
    made_up.with_column(1, "198.18.300.1", "---"),
    made_up.with_column(2, "2024-04-31 25:00:00", "---"),
    lambda line: line.rpartition("---")[0],
]


def write_database(file: Path) -> None:
    writer = MMDBWriter(
        database_type="Made-Up-City",
        languages=["en"],
        description="Made up for an example. It says nothing about real addresses.",
    )
    for network, place in NETWORKS.items():
        country, province, city = ({"names": {"en": name}} for name in ("China", *place))
        record = {"country": country, "subdivisions": [province], "city": city}
        writer.insert_network(IPSet([f"{network}.0/24"]), record)
    writer.to_db_file(str(file))


@lru_cache(maxsize=1)
def wall_time(time: int) -> str:
    return f"{datetime.fromtimestamp(time, made_up.CHINA):%Y-%m-%d %H:%M:%S}"


def generate(rng: Random, lines: int, folder: Path) -> None:
    write_database(folder / "places.mmdb")
    network = made_up.favouring_first(rng, [*NETWORKS, UNLISTED_NETWORK], 0.6)
    device = made_up.favouring_first(rng, DEVICES)
    products = rng.sample(range(1000, 10_000), 2000)
    product = made_up.favouring_first(rng, products)

    def view(time: int) -> str:
        page = f"/item/{product()}.html" if rng.random() < 0.6 else rng.choice(PAGES)
        query = "?from=ad" if "?" not in page and rng.random() < 0.1 else ""
        url = f"https://shop.example.com{page}{query}"
        return f"{network()}.{rng.randrange(1, 255)}---{wall_time(time)}---{url}---{device()}"

    for day, times in made_up.week(rng, lines):
        # The best sellers change places from day to day.
        products[1:8] = rng.sample(products[1:8], 7)
        views = made_up.spoil(rng, map(view, times), SPOILERS)
        made_up.write_lines(folder / f"spool/access-{day}.log", views)
