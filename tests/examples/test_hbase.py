"""The active users, by way of HBase. tests/java/flumes_own.rs runs this, with its server."""

import shutil

from conftest import read_results, run
from expected import ANSWERS


def test_hbase_gives_the_same_answers_though_every_event_is_sent_twice(tmp_path):
    for _ in range(2):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        options = ["--lake", "hbase:events", "--lines", 6000, "--out", tmp_path / "out"]
        assert run("active-users", *options) == 0
        expected = ANSWERS["active-users"](tmp_path / "out/input")
        as_text = {name: [list(map(str, row)) for row in rows] for name, rows in expected.items()}
        assert read_results(tmp_path / "out") == as_text
