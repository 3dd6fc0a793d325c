"""Every answer of every example, with the agent killed twice."""

import os
import re
from datetime import datetime
from decimal import Decimal
from functools import cache

import duckdb
import pytest

from conftest import ingest_with_two_kills, open_in_chromium, read_results, run
from expected import ANSWERS, ZONE, lines_of
from runner.example import NAMES, Example
from runner.ingest import generate

LINES = 12_000


class Pipeline:
    def __init__(self, name, folder, lake=None, catalog=""):
        self.example, self.input, self.out = Example(name), folder / "input", folder / "o'ut put"
        generate(self.example, self.input, LINES, seed=7)
        self.expected = ANSWERS[name](self.input)
        self.arguments = ingest_with_two_kills(self.example, self.input, self.out, lake, catalog)

    def check(self, *options):
        for stale in self.out.glob("results/*"):
            stale.unlink()
        assert run(*self.arguments, *options) == 0
        self.compare(read_results(self.out))

    def check_exported(self, server):
        prefix = self.example.name.replace("-", "_")
        self.compare({n: server.query(f"SELECT * FROM {prefix}_{n}") for n in self.expected})

    def compare(self, results):
        assert results.keys() == self.expected.keys()
        for name, wanted in self.expected.items():
            assert len(results[name]) == len(wanted) > 0, name
            for row, wanted_row in zip(results[name], wanted, strict=True):
                assert all(same(*cells) for cells in zip(row, wanted_row, strict=True)), name


def same(found, wanted):
    if isinstance(wanted, float):
        return float(found) == pytest.approx(wanted, rel=1e-9)
    if isinstance(wanted, Decimal):
        return Decimal(found) == wanted
    return found in (None, "") if wanted is None else str(found) == str(wanted)


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    return cache(lambda name: Pipeline(name, tmp_path_factory.mktemp(name)))


@pytest.fixture(params=NAMES)
def pipeline(request, pipelines):
    return pipelines(request.param)


def test_duckdb_answers_and_a_second_export_repeats_no_rows(pipeline, mariadb):
    for _ in range(2):
        pipeline.check("--export", mariadb.url)
        pipeline.check_exported(mariadb)


def test_spark_answers(pipeline):
    pipeline.check("--engine", "spark")


def test_the_report_draws_every_chart_and_counts_the_rejected(pipeline, tmp_path):
    pipeline.check()
    page = open_in_chromium(pipeline.out / "report.html", tmp_path)
    shown = page.partition("<script")[0]
    drawn = [chart for chart in pipeline.example.charts if chart["kind"] != "table"]
    assert shown.count("<svg") == len(drawn)
    assert f"<dt>Rejected lines</dt><dd>{pipeline.expected['lines'][0][1]}</dd>" in shown
    assert not re.search("NaN|undefined", shown)


def test_shop_buckets_have_ten_columns_and_readable_times(pipelines):
    shop = pipelines("shop")
    shop.check()
    originals = {line[:10]: line.split(",") for line in lines_of(shop.input)}
    stored = [(f, line) for f in shop.out.glob("lake/*/*") for line in f.read_text().splitlines()]
    assert len(stored) == shop.expected["lines"][0][0]
    for file, line in stored:
        wanted = originals.pop(line[:10])[:10]
        wanted[3] = f"{datetime.fromtimestamp(int(wanted[3]), ZONE):%Y-%m-%d %H:%M:%S}"
        assert (file.parent.name, line.split(",")) == (f"day={wanted[3][:10]}", wanted)


def test_telecom_buckets_hold_the_seventeen_columns(pipelines):
    telecom = pipelines("telecom")
    telecom.check()
    kept = [17, 19, 20, 21, 23, 24, 27, 29, 31, 33, 34, 35, 40, 41, 55, 59, 68]
    wanted = set()
    for fields in (line.split("|") for line in lines_of(telecom.input)):
        if len(fields) == 77 and (fields[19] + fields[34]).isdigit():
            day = datetime.fromtimestamp(int(fields[19]) // 1000, ZONE).date()
            wanted.add((*(fields[number - 1] for number in kept), str(day)))
    files = f"{telecom.out}/lake/reporttime=*/*.parquet"
    rows = duckdb.read_parquet(files, hive_partitioning=True).fetchall()
    assert {tuple(map(str, row)) for row in rows} == wanted


def test_every_hour_of_active_users_is_marked(pipelines):
    users = pipelines("active-users")
    users.check()
    hours = users.expected["by_hour"]
    wanted = {users.out / f"lake/day={day}/hour={hour[:2]}/_SUCCESS" for day, hour, _ in hours}
    assert set(users.out.rglob("_SUCCESS")) == wanted


def test_the_shop_on_hdfs(tmp_path, mariadb):
    shop = Pipeline("shop", tmp_path, os.environ["HDFS_URL"])
    for _ in range(2):
        shop.check("--engine", "spark", "--export", mariadb.url)
        shop.check_exported(mariadb)
    assert not (shop.out / "lake").exists()


def test_the_shop_in_a_hive_catalog(tmp_path, capsys):
    url = os.environ["CATALOG_URL"]
    shop = Pipeline("shop", tmp_path, catalog=url)
    # The metastore's network has no npm.
    options = ["--engine", "spark", "--echarts", os.devnull]
    shop.check(*options)
    assert run("shop", "--out", tmp_path / "other", "--catalog", url, *options) == 1
    assert "default.purchases lies at" in capsys.readouterr().err


def test_the_web_log_in_an_iceberg_catalog(tmp_path):
    log = Pipeline("web-log", tmp_path, catalog=os.environ["CATALOG_URL"])
    for _ in range(2):
        log.check()
    assert not (log.out / "lake").exists()
