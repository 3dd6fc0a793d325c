"""The command line, and the steps in their order."""

import argparse
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from . import Failure
from .calendar import add_calendar
from .catalogs import Iceberg, Metastore, choose_catalog
from .engines import DuckDB, Engine, Result, Spark
from .example import NAMES, Example
from .export import export, parse_url
from .hbase import SCHEME, HBase
from .ingest import Places, claim, count_rejected, find_agent, generate, ingest
from .lists import add_list, read_list, write_csv
from .report import fetch_echarts, write_report

ENGINES = ["duckdb", "spark"]


def parse(arguments: list[str]) -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    def lake(text: str) -> str:
        return text.rstrip("/") if "://" in text or text.startswith(SCHEME) else str(path(text))

    parser = argparse.ArgumentParser(description="Ingest, query, export and chart one example.")
    add = parser.add_argument
    add("example", choices=NAMES, type=lambda name: Path(name).name.lower())
    add("--out", type=path, metavar="DIR", help="where to write (example-output/EXAMPLE)")
    add("--lines", type=int, default=100_000, help="how many lines to make up (%(default)s)")
    add("--seed", type=int, default=1, help="the same seed gives the same lines (%(default)s)")
    add("--spool", type=path, metavar="DIR", help="read your own files, and leave them unchanged")
    add("--reference", type=path, metavar="DIR", help="with --spool: your lists or GeoIP database")
    add("--lake", type=lake, metavar="URL", help="a folder, hdfs://… or hbase:TABLE (OUT/lake)")
    add("--engine", choices=ENGINES, type=str.lower, default="duckdb", help="(%(default)s)")
    add("--catalog", metavar="URL", help="a Hive metastore (shop) or an Iceberg catalog (web-log)")
    add("--table", metavar="DATABASE.TABLE", help="with --catalog (default.NAME)")
    add("--export", metavar="URL", help="mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE")
    add("--spoolway", metavar="FILE", help="the binary (on the PATH, else in target/)")
    add("--echarts", type=path, metavar="FILE", help="a copy of echarts.min.js (from npm)")
    options = parser.parse_args(arguments)
    options.out = options.out or path(f"example-output/{options.example}")
    options.lake = options.lake or str(options.out / "lake")
    if options.lines < 1:
        parser.error("--lines must be 1 or more")
    if options.table and not (options.catalog and re.fullmatch(r"\w+\.\w+", options.table)):
        parser.error("--table takes DATABASE.TABLE, and goes with --catalog")
    if options.catalog and options.catalog.startswith("thrift://") != (options.engine == "spark"):
        parser.error("--catalog takes thrift://… with --engine spark, and http://… without")
    if options.reference and not options.spool:
        parser.error("--reference goes with --spool")
    if "://" in options.lake and (options.engine, options.lake[:7]) != ("spark", "hdfs://"):
        parser.error("--lake takes a folder, hbase:TABLE, or with --engine spark an hdfs:// URL")
    return options


def locate(example: Example, options: argparse.Namespace) -> Places:
    if not options.spool:
        return Places(options.out, options.out / "input/spool", options.out / "input", options.lake)
    if not options.spool.is_dir():
        raise Failure(f"--spool: {options.spool} is not a folder")
    for name in example.needs:
        if not (options.reference and (options.reference / name).is_file()):
            raise Failure(f"give --reference a folder with {' and '.join(example.needs)}")
    if example.needs and options.reference == options.spool:
        raise Failure("keep the --reference files out of --spool, where they would be ingested")
    return Places(options.out, options.spool, options.reference or options.out, options.lake)


@contextmanager
def step(name: str) -> Iterator[None]:
    began = time.monotonic()
    print(f"== {name}", flush=True)
    yield
    print(f"   {time.monotonic() - began:.1f} s", flush=True)


def answer(
    engine: Engine, example: Example, places: Places, catalog: Metastore | Iceberg | None
) -> dict[str, Result]:
    """The results of queries.sql, and the account of the lines."""
    if catalog:
        catalog.attach(engine, example, places)
    else:
        engine.attach(example.table, places.lake)
    [(accepted,)] = engine.query(f"SELECT count(*) FROM {example.table.name}").rows
    rejected = count_rejected(places)
    if not accepted:
        reasons = f"; see {places.out / 'rejected'} for {', '.join(rejected)}" if rejected else ""
        raise Failure(f"no line of {places.spool} was accepted{reasons}")
    add_calendar(engine, example.table, places.out)
    for table in example.lists:
        rows = read_list(table, places.reference / f"{table.name}.csv")
        add_list(engine, table, rows, places.out)
    if prepare := example.script("prepare").get("prepare"):
        prepare(engine, places.out)

    results = {}
    for name, sql in example.statements():
        result = engine.query(sql)
        if name:
            results[name] = result
    counts = {"stored_lines": "BIGINT", "rejected_lines": "BIGINT"}
    results["lines"] = Result(counts, [(accepted, rejected.total())])
    reasons_first = sorted(rejected.items(), key=lambda pair: (-pair[1], pair[0]))
    results["rejected"] = Result({"reason": "STRING", "lines": "BIGINT"}, [*reasons_first])
    return results


def run(options: argparse.Namespace) -> None:
    # Whatever is missing should show before the long steps.
    example = Example(options.example)
    places = locate(example, options)
    server = parse_url(options.export) if options.export else None
    hbase = HBase(example, places.lake) if places.lake.startswith(SCHEME) else None
    agent = options.spoolway or find_agent()
    echarts = (options.echarts or fetch_echarts()).read_text("utf-8")
    catalog = choose_catalog(example, options.catalog) if options.catalog else None
    in_table = {}
    if catalog:
        table = options.table or f"default.{example.table.name}"
        places = replace(places, catalog=options.catalog, table=table)
        in_table = {"--catalog": places.catalog, "--table": table}
    scratch = places.out / "scratch"
    engine = Spark(scratch, places.catalog) if options.engine == "spark" else DuckDB(scratch)

    # Folders inside the output folder move with it.
    spool, lake = (str(at).removeprefix(f"{places.out}/") for at in (places.spool, places.lake))
    made_up = {} if options.spool else {"--lines": options.lines, "--seed": options.seed}
    settings = {"example": example.name, "--spool": spool, "--lake": lake}
    claim(places.out, {"--catalog": None} | settings | made_up | in_table)
    if catalog:
        catalog.prepare(agent, engine, places)
    if made_up:
        with step("generate"):
            generate(example, places.reference, options.lines, options.seed)
    with step("ingest"):
        if hbase:
            missing = ingest(agent, hbase.config, places, hbase.prepare())
            places = hbase.scan(places)
        else:
            config = catalog.config if catalog else example.folder / "agent.toml"
            missing = ingest(agent, config, places, {})
    with step(f"query with {engine.name}"):
        results = answer(engine, example, places, catalog)
    for name, result in results.items():
        write_csv(places.out / "results" / f"{name}.csv", [list(result.columns), *result.rows])
    origin = f"{example.made_up} Seed {options.seed}." if made_up else f"From {places.spool}."
    note = f"{origin} Queried with {engine.name}."
    report = places.out / "report.html"
    write_report(report, example, results, echarts, note, missing)
    print(f"Report: {report}")
    if missing:
        raise Failure(
            f"the report is incomplete, and says why. Add the missing lines as a new file, "
            f"delete {places.out / 'incomplete.txt'}, and run again"
        )
    if server:
        with step(f"export to {server['database']} on {server['host']}"):
            export(server, example.name.replace("-", "_"), results)


def main(arguments: list[str]) -> int:
    try:
        run(parse(arguments))
    except ModuleNotFoundError as error:
        extras = {"py4j": "-spark", "pyspark": "-spark", "pyiceberg": "-iceberg"}
        file = f"requirements{extras.get(error.name or '', '')}.txt"
        print(f"error: {error}; run `pip install -r examples/{file}`", file=sys.stderr)
        return 1
    except (Failure, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
