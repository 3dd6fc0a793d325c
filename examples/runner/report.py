"""Writes the report: one HTML file with its data and ECharts inside."""

import html
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from string import Template

from . import Failure
from .engines import Result
from .example import Example

ECHARTS_VERSION = "6.1.0"
HERE = Path(__file__).parent


def fetch_echarts() -> Path:
    """echarts.min.js, from npm the first time and from the user's cache after that."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spoolway-examples"
    script = cache / f"echarts-{ECHARTS_VERSION}.min.js"
    if script.exists():
        return script
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        pack = ["npm", "pack", "--loglevel=error", f"echarts@{ECHARTS_VERSION}"]
        if not shutil.which("npm") or subprocess.call(pack, cwd=scratch, stdout=subprocess.DEVNULL):
            raise Failure("cannot get ECharts with npm; give --echarts a copy of echarts.min.js")
        member = "package/dist/echarts.min.js"
        with tarfile.open(Path(scratch, f"echarts-{ECHARTS_VERSION}.tgz")) as package:
            package.extract(member, scratch, filter="data")
        return Path(scratch, member).replace(script)


def write_report(
    file: Path,
    example: Example,
    results: dict[str, Result],
    echarts: str,
    note: str,
    missing: list[str],
) -> None:
    tables = {name: vars(result) for name, result in results.items()}
    data = json.dumps(
        {"charts": example.charts, "results": tables, "missing": missing}, default=str
    )
    page = Template((HERE / "report.html").read_text("utf-8")).substitute(
        title=html.escape(example.title),
        summary=html.escape(example.summary),
        note=html.escape(note),
        # Nothing in the data can end its script element.
        data=data.replace("<", "\\u003c"),
        echarts=echarts,
        script=(HERE / "report.js").read_text("utf-8"),
    )
    file.write_text(page, "utf-8")
