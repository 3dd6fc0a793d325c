"""An HBase table in the place of the buckets, for an example that has an hbase.toml."""

import json
import os
import shutil
import subprocess
import tomllib
from base64 import b64decode
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from . import Failure
from .example import Example
from .ingest import Places

SCHEME = "hbase:"


def output_of(what: str, *command: str) -> str:
    done = subprocess.run(command, capture_output=True, check=False, errors="replace")
    if done.returncode:
        raise Failure(f"cannot {what}:\n{done.stderr[-2000:]}")
    return done.stdout


class HBase:
    def __init__(self, example: Example, lake: str) -> None:
        self.example, self.table = example, lake.removeprefix(SCHEME)
        self.config = example.folder / "hbase.toml"
        if not self.config.exists():
            raise Failure(f"{example.name} has no HBase variant; active-users has one")
        home = os.environ.get("HBASE_HOME")
        program = shutil.which(f"{home}/bin/hbase" if home else "hbase")
        if not program:
            raise Failure("cannot find `hbase`; put it on the PATH, or set HBASE_HOME")
        printed = output_of("get HBase's class path", program, "classpath")
        self.class_path = printed.strip().rpartition("\n")[2]

    def ask(self, verb: str) -> str:
        source = str(Path(__file__).with_name("HBaseTable.java"))
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", self.class_path, source]
        return output_of(f"{verb} the table {self.table}", *java, verb, self.table)

    def prepare(self) -> dict[str, str]:
        """Makes the table if it is absent, and gives the variables that hbase.toml reads."""
        self.ask("create")
        return {"EXAMPLE_TABLE": self.table, "EXAMPLE_HBASE_CLASS_PATH": self.class_path}

    def scan(self, places: Places) -> Places:
        """Lays the rows and the rejected lines out as agent.toml would, so the same SQL runs."""
        agent = tomllib.loads((self.example.folder / "agent.toml").read_text("utf-8"))
        sink, folder = agent["sinks"]["lake"], places.out / "scan"
        buckets = defaultdict(list)
        for line in self.ask("scan").splitlines():
            if line.startswith("row "):
                cells = (map(b64decode, cell.split(":")) for cell in line.split()[1:])
                row = {column.decode(): value.decode() for column, value in cells}
                seconds = int(row["timestamp"]) // 1000
                time = datetime.fromtimestamp(seconds, ZoneInfo(sink["time_zone"]))
                buckets[time.strftime(sink["path"])].append(json.dumps(row) + "\n")
        shutil.rmtree(folder, ignore_errors=True)
        for bucket, rows in buckets.items():
            (folder / bucket).mkdir(parents=True)
            (folder / bucket / "rows.jsonl").write_text("".join(rows), "utf-8")
        for file in places.out.glob("data/rejected/lake/*/*.jsonl"):
            day = places.out / "rejected" / file.parent.name
            day.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, day / f"{file.stem}-hbase.jsonl")
        return replace(places, lake=str(folder))
