"""A table that a Hive metastore or an Iceberg catalog keeps, in the place of a bare folder."""

import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

from . import Failure
from .engines import DuckDB, Engine
from .example import Example
from .ingest import Places


class Metastore:
    """The agent registers each bucket, so the table is never repaired."""

    def __init__(self, config: Path) -> None:
        self.config = config

    def prepare(self, agent: str, engine: Engine, places: Places) -> None:
        database, _, name = places.table.partition(".")
        if not engine.query(f"SHOW TABLES IN {database} LIKE '{name}'").rows:
            command = [agent, "ddl", "--sink", "lake", "--config", str(self.config)]
            ddl = subprocess.run(
                command, env=places.environment(), stdout=subprocess.PIPE, text=True, check=False
            )
            if ddl.returncode:
                raise Failure("`spoolway ddl` failed; its messages say why")
            engine.query(ddl.stdout)
        facts = {row[0]: row[1] for row in engine.query(f"DESCRIBE EXTENDED {places.table}").rows}
        location = facts.get("Location", "")
        if not unquote(location).endswith(urlsplit(places.lake).path):
            raise Failure(f"{places.table} lies at {location}; drop it, or give another --table")

    def attach(self, engine: Engine, example: Example, places: Places) -> None:
        # A metastore's partitions are strings.
        table = example.table
        keys = [f"CAST({name} AS {kind}) AS {name}" for name, kind in table.partitions.items()]
        columns = ", ".join([*table.columns, *keys])
        engine.query(f"CREATE TEMPORARY VIEW {table.name} AS SELECT {columns} FROM {places.table}")


class Iceberg:
    """The agent creates the table. pyiceberg reads it into DuckDB's memory."""

    def __init__(self, config: Path) -> None:
        self.config = config

    def prepare(self, agent: str, engine: Engine, places: Places) -> None:
        """Shows a catalog that cannot be reached, for which the agent would wait."""
        from pyiceberg.catalog import load_catalog
        from pyiceberg.exceptions import RESTError

        try:
            self.catalog = load_catalog("example", type="rest", uri=places.catalog)
        except (OSError, RESTError) as error:
            raise Failure(f"cannot use the catalog at {places.catalog}: {error}") from error

    def attach(self, engine: Engine, example: Example, places: Places) -> None:
        assert isinstance(engine, DuckDB)
        scan = self.catalog.load_table(places.table).scan()
        scan.to_duckdb(example.table.name, engine.connection)


def choose_catalog(example: Example, url: str) -> Metastore | Iceberg:
    is_hive = url.startswith("thrift://")
    config = example.folder / ("hive.toml" if is_hive else "iceberg.toml")
    if not config.exists():
        raise Failure("--catalog takes thrift://… for the shop, or http://… for web-log")
    return Metastore(config) if is_hive else Iceberg(config)
