"""The real agent, MariaDB and Chromium, as the examples' tests use them."""

import csv
import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pymysql
import pytest

from runner.catalogs import choose_catalog
from runner.command import main
from runner.example import ROOT
from runner.ingest import Places, claim

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT.parent / "target"))
SPOOLWAY = os.environ.get("SPOOLWAY", str(TARGET / "debug/spoolway"))
os.environ["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def run(*arguments):
    """In this process, so that the tests share one Spark."""
    return main([*map(str, arguments), "--spoolway", SPOOLWAY])


def read_results(out):
    files = (out / "results").iterdir()
    return {file.stem: list(csv.reader(file.read_text("utf-8").splitlines()))[1:] for file in files}


@contextmanager
def running(command, until, **options):
    """Starts a process, waits for a condition, and ends with kill -9."""
    with subprocess.Popen(command, **options) as process:
        try:
            deadline = time.monotonic() + 120
            while not until():
                assert process.poll() is None and time.monotonic() < deadline, command
                time.sleep(0.01)
            yield
        finally:
            process.kill()


def ingest_with_two_kills(example, source, out, lake=None, catalog=""):
    """Leaves a part of SOURCE unread, and returns the arguments that finish the job."""
    table = f"default.{example.table.name}"
    places = Places(out, out / "spool", source, lake or str(out / "lake"), catalog, table)
    in_table = {"--catalog": catalog, "--table": table} if catalog else {}
    claim(out, {"example": example.name, "--spool": "spool", "--lake": lake or "lake"} | in_table)
    places.spool.mkdir()
    # Small objects, so that a kill finds some published, some sealed and some open.
    config = out / "hasty.toml"
    own = choose_catalog(example, catalog).config if catalog else example.folder / "agent.toml"
    config.write_text(own.read_text() + "roll = { count = 60 }\n")
    start = {"env": places.environment()}

    def has_published_input():
        ask = [SPOOLWAY, "status", "--json", "--config", config]
        status = json.loads(
            subprocess.run(ask, check=False, capture_output=True, **start).stdout or "null"
        )
        return status and status["sources"][0]["events"] and status["sinks"][0]["objects"]

    files = sorted((source / "spool").iterdir())
    for some in (files[:2], files[2:4]):
        for file in some:
            shutil.copy2(file, places.spool)
        with running([SPOOLWAY, "run", "--config", config], has_published_input, **start):
            pass
    for file in files[4:]:
        shutil.copy2(file, places.spool)
    folders = ["--out", out, "--spool", places.spool, "--reference", source]
    return [example.name, *folders, "--lake", places.lake, *["--catalog", catalog] * bool(catalog)]


def open_in_chromium(page, profile):
    """The page once its scripts have run."""
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--disable-background-networking",
        "--disable-component-update",
        "--dump-dom",
    ]
    flags += [f"--user-data-dir={profile}"] + ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


class MariaDB:
    def __init__(self, port):
        self.port = port
        self.url = f"mysql://analyst:p%40ss@127.0.0.1:{port}/reports"

    def query(self, sql):
        login = {"user": "analyst", "password": "p@ss", "database": "reports", "autocommit": True}
        with pymysql.connect(host="127.0.0.1", port=self.port, **login) as link:
            cursor = link.cursor()
            cursor.execute(sql)
            return cursor.fetchall()

    def is_up(self):
        try:
            return self.query("SELECT 1")
        except pymysql.OperationalError:
            return False


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mariadb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = MariaDB(free.getsockname()[1])
    (folder / "init.sql").write_text(
        "CREATE DATABASE reports;\n"
        "GRANT CREATE, ALTER, DELETE, INSERT, SELECT ON reports.*"
        " TO analyst@'127.0.0.1' IDENTIFIED BY 'p@ss';\n"
    )
    common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
    common += ["--skip-name-resolve", "--innodb-log-file-size=4M"]
    subprocess.run(["mariadb-install-db", *common, "--skip-test-db"], check=True)
    listen = ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder}/socket"]
    command = ["/usr/sbin/mariadbd", *common, *listen, f"--init-file={folder}/init.sql"]
    with running(command, server.is_up):
        yield server
