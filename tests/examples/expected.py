"""Each example's answers, worked out from its input files with no agent and no SQL."""

import json
import math
import re
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from statistics import fmean

import jieba

from runner.example import Example

ZONE = timezone(timedelta(hours=8))


def lines_of(folder, encoding="utf-8"):
    files = sorted((folder / "spool").iterdir())
    return [line for file in files for line in file.read_text(encoding).splitlines() if line]


def last_if_none(*values):
    return [(value is None, value) for value in values]


def ranked(rows):
    """By the last column, falling, then by the others."""
    return sorted(rows, key=lambda row: (-row[-1], last_if_none(*row[:-1])))


def groups(items, key):
    grouped = defaultdict(list)
    for item in items:
        grouped[key(item)].append(item)
    return sorted(grouped.items(), key=lambda pair: last_if_none(*pair[0]))


def account(accepted, rejected):
    return {"lines": [(len(accepted), rejected.total())], "rejected": ranked(rejected.items())}


def shop(folder):
    users, brands = (
        {row[0]: row for row in (line.split(",") for line in file.read_text().splitlines())}
        for file in (folder / "users.csv", folder / "brands.csv")
    )
    sales, rejected = [], Counter()
    for fields in (line.split(",") for line in lines_of(folder)):
        if len(fields) < 12:
            rejected["column_count"] += 1
        elif fields[3] == "0":
            rejected["implausible_year"] += 1
        elif not fields[4].isdigit():
            rejected["bad_number"] += 1
        else:
            sale = {"user": fields[1], "price": Decimal(fields[4]), "age": None, "province": None}
            sale["brand"] = brands[fields[2]][2] if fields[2] in brands else None
            if user := users.get(fields[1]):
                day = datetime.fromtimestamp(int(fields[3]), ZONE)
                sale["age"] = (int(f"{day:%Y%m%d}") - int(user[3].replace("-", ""))) // 10_000
                sale["province"] = user[4]
            sales.append(sale)

    def by(name):
        grouped = groups(sales, lambda sale: (sale[name],))
        return [(*key, len(some), sum(sale["price"] for sale in some)) for key, some in grouped]

    return account(sales, rejected) | {
        "totals": [(sum(s["price"] for s in sales), len({s["user"] for s in sales}))],
        "by_age": by("age"),
        "by_brand": sorted(by("brand"), key=lambda row: -row[2]),
        "by_province": sorted(by("province"), key=lambda row: -row[2]),
    }


def telecom(folder):
    good = {*range(10, 16), *range(32, 39), *range(48, 56), *range(199, 207), 302, 304, 306}
    sessions, rejected = [], Counter()
    for line in lines_of(folder):
        column = dict(enumerate(line.split("|"), 1))
        if len(column) != 77:
            rejected["column_count"] += 1
        elif not column[20].isdigit():
            rejected["bad_time"] += 1
        elif not column[35].isdigit():
            rejected["bad_integer"] += 1
        else:
            sessions.append({n: int(value) for n, value in column.items() if value.isdigit()})

    by_type = []
    for (app,), attempts in groups((s for s in sessions if s[19] == 103), lambda s: (s[23],)):
        delays = [s[21] - s[20] for s in attempts if s[68] == 0 and s[55] in good]
        sums = [sum(s[number] for s in attempts) for number in (34, 35, 40, 41)]
        ratio = len(delays) / len(attempts)
        by_type.append((app, len(attempts), len(delays), ratio, *sums, fmean(delays)))
    attempts, accepts = (sum(row[at] for row in by_type) for at in (1, 2))
    return account(sessions, rejected) | {
        "totals": [(attempts, accepts, accepts / attempts)],
        "by_app_type": by_type,
        "top_five": ranked((row[0], row[4], row[5], row[4] + row[5]) for row in by_type)[:5],
    }


def payments(folder):
    paid, rejected = [], Counter()
    for fields in (line.split(",") for line in lines_of(folder, "gb2312")):
        if len(fields) != 4:
            rejected["column_count"] += 1
        elif not re.fullmatch(r"\d+\.\d\d", fields[1]):
            rejected["bad_number"] += 1
        elif not fields[3].isdigit():
            rejected["bad_time"] += 1
        else:
            words = [word for word in jieba.cut(fields[2]) if len(word) > 1]
            year = datetime.fromtimestamp(int(fields[3]), ZONE).year
            paid.append(
                {"customer": fields[0], "amount": Decimal(fields[1]), "words": words, "year": year}
            )

    documents = Counter(word for payment in paid for word in set(payment["words"]))
    scores = Counter()
    for payment in paid:
        for word in payment["words"]:
            scores[word] += math.log(len(paid) / documents[word]) / len(payment["words"])
    top = sorted(scores, key=lambda word: (-round(scores[word], 6), word))[:20]
    for payment in paid:
        payment["keyword"] = next((word for word in top if word in payment["words"]), "other")

    def by(*names):
        grouped = groups(paid, lambda payment: tuple(payment[name] for name in names))
        return [(*key, sum(payment["amount"] for payment in some)) for key, some in grouped]

    answers = account(paid, rejected)
    for name in ("customer", "keyword"):
        answers[f"by_{name}"] = overall = ranked(by(name))
        yearly = by(name, "year")
        answers[f"by_{name}_year"] = [row for key, _ in overall for row in yearly if row[0] == key]
    return answers | {
        "totals": [(sum(payment["amount"] for payment in paid), len(by("customer")))],
        "keywords": [(place, word, scores[word]) for place, word in enumerate(top, 1)],
    }


def active_users(folder):
    events, rejected = [], Counter()
    for line in lines_of(folder):
        event = json.loads(line) if line.endswith("}") else None
        if not event:
            rejected["not_json"] += 1
        elif "user" not in event:
            rejected["missing_field"] += 1
        elif not isinstance(event["time"], int):
            rejected["bad_time"] += 1
        else:
            time = datetime.fromtimestamp(event["time"] // 1000, ZONE)
            events.append(event | {"day": time.date(), "hour": f"{time:%H}:00"})

    def by(*names):
        grouped = groups(events, lambda event: tuple(event[name] for name in names))
        return [(*key, len({event["user"] for event in some})) for key, some in grouped]

    users = {(day, hour): count for day, hour, count in by("day", "hour")}
    hours = [(day, f"{hour:02}:00") for day, _ in by("day") for hour in range(24)]
    return account(events, rejected) | {
        "totals": [(len(by("user")), len(by("day")))],
        "by_day": by("day"),
        "by_hour": [(*hour, users.get(hour, 0)) for hour in hours],
        "by_platform": ranked(by("platform")),
        "by_browser": ranked(by("browser")),
        "by_version": ranked(by("browser", "version")),
    }


def web_log(folder):
    networks = Example("web-log").script("generate")["NETWORKS"]
    days, provinces, cities, rejected = Counter(), Counter(), Counter(), Counter()
    products = defaultdict(Counter)
    for fields in (line.split("---") for line in lines_of(folder)):
        if len(fields) != 4:
            rejected["column_count"] += 1
        elif max(map(int, fields[0].split("."))) > 255:
            rejected["bad_ip"] += 1
        elif int(fields[1][11:13]) > 23:
            rejected["bad_time"] += 1
        else:
            day = date.fromisoformat(fields[1][:10])
            province, city = networks.get(fields[0].rpartition(".")[0], (None, None))
            days[day] += 1
            provinces[province] += 1
            cities[city, province] += 1
            *_, parent, page = fields[2].partition("?")[0].split("/")
            if parent == "item" and page.endswith(".html"):
                products[day][page.removesuffix(".html")] += 1

    return account(range(days.total()), rejected) | {
        "totals": [(days.total(), len(days), fmean(days.values()))],
        "by_day": sorted(days.items()),
        "by_province": ranked(provinces.items()),
        "top_provinces": ranked(row for row in provinces.items() if row[0])[:3],
        "top_cities": ranked((*place, views) for place, views in cities.items() if place[0])[:3],
        "top_products": [
            (day, place, *row)
            for day in sorted(products)
            for place, row in enumerate(ranked(products[day].items())[:5], 1)
        ],
    }


ANSWERS = {
    "shop": shop,
    "telecom": telecom,
    "payments": payments,
    "active-users": active_users,
    "web-log": web_log,
}
