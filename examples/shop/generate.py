"""A week of purchases, with the lists of users and brands."""

from datetime import timedelta
from itertools import count
from pathlib import Path
from random import Random

from runner import made_up

USERS, PRODUCTS = 5000, 1000
BRANDS = {
    "Computers": ["Northpeak", "Quillon", "Bytewell"],
    "Phones": ["Lumora", "Tessel", "Ondine"],
    "Clothes": ["Reedwear", "Marlow & Finch", "Sable"],
    "Food": ["Goldgrain", "Teahill", "Ninefold"],
}
SITES = ["MARKET", "FLAGSHIP", "GROUPBUY", "SUPERMARKET"]
CARRIERS = ["POST", "EXPRESS", "COURIER", "FREIGHT", "SAMEDAY"]
SPOILERS = [made_up.cut_short, made_up.with_column(4, "0"), made_up.with_column(5, "n/a")]


def generate(rng: Random, lines: int, folder: Path) -> None:
    province = made_up.favouring_first(rng, list(made_up.CITIES))
    brand = made_up.favouring_first(rng, [f"{c},{b}" for c in BRANDS for b in BRANDS[c]], 0.6)
    orders = count(1)

    def user(number: int) -> str:
        born = made_up.MONDAY.date() - timedelta(days=365.25 * rng.triangular(18, 66, 28))
        return f"{number:08},User {number},{rng.choice('MF')},{born},{province()}"

    def purchase(time: int) -> str:
        # A few ids are newer than the lists.
        buyer, product = rng.randrange(USERS + 20), rng.randrange(PRODUCTS + 5)
        return (
            f"{next(orders):010},{buyer:08},{product:08},{time},{rng.randrange(1, 1000)},"
            f"{province()},{province()},{rng.choice(SITES)},{rng.randrange(10**16, 10**17)},"
            f"{rng.choice(CARRIERS)},192.0.2.{rng.randrange(1, 255)},{rng.choice(['zh', 'en'])}"
        )

    made_up.write_lines(folder / "users.csv", map(user, range(USERS)))
    made_up.write_lines(folder / "brands.csv", (f"{n:08},{brand()}" for n in range(PRODUCTS)))
    for day, times in made_up.week(rng, lines):
        purchases = made_up.spoil(rng, map(purchase, times), SPOILERS)
        made_up.write_lines(folder / f"spool/purchases-{day}.log", purchases)
