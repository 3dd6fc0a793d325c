"""The runner, as someone with files and mistakes of their own meets it."""

import gzip
import json
import re
import subprocess
import sys
from itertools import pairwise

import pytest

from conftest import SPOOLWAY, open_in_chromium, read_results, run
from runner.engines import Result
from runner.example import NAMES, ROOT, Example
from runner.ingest import generate
from runner.report import fetch_echarts, write_report

PURCHASE = "1,u1,p1,1714000000,9.50,Hubei,Hubei,MARKET,7,POST,192.0.2.1,zh\r\n"
BRAND = "</script><b>Tea, & co</b>"


@pytest.fixture
def own_shop(tmp_path):
    """Files as a spreadsheet saves them. Gives the arguments that read them."""
    (tmp_path / "spool").mkdir()
    files = {
        "spool/a.csv": f"{PURCHASE}\r\n",
        "users.csv": "ID,Name,Gender,Born,Province\r\nu1, Li ,F,2000-04-26, Hubei\r\n,,,,\r\n",
        "brands.csv": f'p1,Food,"{BRAND}"\r\n',
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
    folders = ["--spool", tmp_path / "spool", "--reference", tmp_path, "--out", tmp_path / "out"]
    return ["shop", *folders]


def test_one_command_gives_a_report_that_says_what_is_made_up(tmp_path):
    command = [sys.executable, ROOT / "run.py", "web-log", "--lines=500", "--spoolway", SPOOLWAY]
    subprocess.run(command, cwd=tmp_path, check=True)
    out = tmp_path / "example-output/web-log"
    assert sum(map(int, read_results(out)["lines"][0])) == 500
    assert "made up, and so is the GeoIP database" in (out / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", NAMES)
def test_the_seed_decides_the_input(name, tmp_path):
    def made(folder, seed):
        generate(Example(name), tmp_path / folder, 200, seed)
        return {file.name: file.read_bytes() for file in (tmp_path / folder).glob("spool/*")}

    assert made("a", 1) == made("b", 1) != made("c", 2)


def test_own_files_stay_as_they_are_and_new_ones_are_added(own_shop, tmp_path):
    assert run(*own_shop) == 0
    assert read_results(tmp_path / "out")["by_age"] == [["23", "1", "9.50"]]
    (tmp_path / "spool/b.csv").write_text(PURCHASE.replace("9.50", "1"))
    assert run(*own_shop) == 0
    assert read_results(tmp_path / "out")["by_province"] == [["Hubei", "2", "10.50"]]
    assert sorted(file.name for file in (tmp_path / "spool").iterdir()) == ["a.csv", "b.csv"]


def test_markup_in_the_data_stays_text(own_shop, tmp_path):
    assert run(*own_shop) == 0
    page = open_in_chromium(tmp_path / "out/report.html", tmp_path / "profile")
    assert "&lt;/script&gt;&lt;b&gt;Tea, &amp; co&lt;/b&gt;</td>" in page


def test_every_report_says_what_a_cut_file_lacks(own_shop, tmp_path):
    packed = gzip.compress("".join(f"{n}{PURCHASE}" for n in range(5000)).encode())
    (tmp_path / "spool/cut.csv.gz").write_bytes(packed[: len(packed) // 2])
    assert [run(*own_shop), run(*own_shop)] == [1, 1]
    page = open_in_chromium(tmp_path / "out/report.html", tmp_path / "profile")
    [warning] = re.findall('<div id="missing" role="alert">(.*?)</div>', page)
    assert warning.count('cut.csv.gz" was delivered except everything after line') == 1


def test_hours_and_days_without_events_are_zeros(tmp_path):
    (tmp_path / "spool").mkdir()
    # 2024-04-22 23:00 in Shanghai, then 26 hours later, and a stray time years before.
    times = [1713798000, 1713798000 + 26 * 3600, 1500000000]
    events = [json.dumps({"user": "u", "time": time * 1000}) + "\n" for time in times]
    (tmp_path / "spool/a.jsonl").write_text("".join(events))
    assert run("active-users", "--spool", tmp_path / "spool", "--out", tmp_path / "out") == 0
    results = read_results(tmp_path / "out")
    assert [row[-1] for row in results["by_hour"]] == ["1", "1", *["0"] * 25, "1"]
    assert results["by_day"][1:] == [["2024-04-22", "1"], ["2024-04-23", "0"], ["2024-04-24", "1"]]


def test_a_month_of_top_products_is_legible_and_its_mean_counts_empty_days(tmp_path):
    generate(Example("web-log"), tmp_path / "input", 10, 1)
    (tmp_path / "spool").mkdir()
    days = [day for day in range(1, 29) if day != 9]
    views = [(day, item) for day in days for item in range(5) for _ in range(item + 1)]
    lines = [f"192.0.2.1---2024-04-{d:02} 09:30:00---/item/777{i}.html---pc\n" for d, i in views]
    (tmp_path / "spool/a.log").write_text("".join(lines))
    folders = ["--spool", tmp_path / "spool", "--reference", tmp_path / "input"]
    assert run("web-log", *folders, "--out", tmp_path / "out") == 0
    [(total, day_count, mean)] = read_results(tmp_path / "out")["totals"]
    assert (int(total), day_count, float(mean)) == (405, "28", pytest.approx(405 / 28))

    page = open_in_chromium(tmp_path / "out/report.html", tmp_path / "profile")
    captions = re.findall(r"matrix\(0,-1,1,0,([\d.]+),[^>]*>777\d<", page)
    places = sorted(map(float, captions))
    assert len(places) == 5 * len(days)
    assert min(right - left for left, right in pairwise(places)) >= 12


def test_a_failed_export_keeps_the_earlier_rows(own_shop, tmp_path, mariadb, capsys):
    assert run(*own_shop, "--export", mariadb.url) == 0
    (tmp_path / "spool/b.csv").write_text(PURCHASE)
    mariadb.query("ALTER TABLE shop_rejected ADD owner INT NOT NULL")
    try:
        (tmp_path / "spool/c.csv").write_text("not a purchase\n")
        assert run(*own_shop, "--export", mariadb.url) == 1
    finally:
        mariadb.query("ALTER TABLE shop_rejected DROP owner")
    assert "'owner'" in capsys.readouterr().err
    assert mariadb.query("SELECT brand, purchases FROM shop_by_brand") == ((BRAND, 1),)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("brands.csv", "p1,a,b\np1,c,d\n", "brands.csv, line 2: the same id as on line 1"),
        ("brands.csv", "p1;a;b\n", "line 1: expected the columns id,category,brand"),
        ("users.csv", "u1,Li,F,26 April,Hubei\n", "26 April"),
        ("spool/a.csv", "not a purchase\n", "was accepted; see"),
    ],
)
def test_bad_files_are_named(own_shop, tmp_path, capsys, file, text, message):
    (tmp_path / file).write_text(text)
    assert run(*own_shop) == 1
    assert message in capsys.readouterr().err


def test_a_bad_database_url_is_not_repeated(own_shop, capsys):
    assert run(*own_shop, "--export", "mysql://me:hush/hush@127.0.0.1/db") == 1
    error = capsys.readouterr().err
    assert "--export takes" in error and "hush" not in error


def test_two_inputs_are_never_mixed(tmp_path, capsys):
    assert run("shop", "--out", tmp_path, "--lines", 50) == 0
    assert run("shop", "--out", tmp_path, "--lines", 60) == 1
    assert "another --lines" in capsys.readouterr().err


def test_a_province_called_unknown_and_a_buyer_without_one_get_a_bar_each(tmp_path):
    shop = Example("shop")
    shop.charts = [chart for chart in shop.charts if chart["result"] == "by_province"]
    columns = {"province": "VARCHAR", "spending": "BIGINT"}
    results = {
        "by_province": Result(columns=columns, rows=[["unknown", 911], [None, 707]]),
        "rejected": Result(columns={}, rows=[]),
    }
    write_report(tmp_path / "report.html", shop, results, fetch_echarts().read_text(), "", [])
    page = open_in_chromium(tmp_path / "report.html", tmp_path / "profile")
    chart = page.partition("<svg")[2].partition("</svg>")[0]
    for text in ["unknown", "(no value)", "911", "707"]:
        assert f">{text}</text>" in chart
