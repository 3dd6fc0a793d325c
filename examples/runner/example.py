"""An example as its folder describes it."""

import re
import runpy
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
NAMES = sorted(file.parent.name for file in ROOT.glob("*/example.toml"))


@dataclass(frozen=True)
class Table:
    """Files that SQL reads. Columns and partitions map names to SQL types."""

    name: str
    format: str
    columns: dict[str, str]
    partitions: dict[str, str] = field(default_factory=dict)


class Example:
    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = ROOT / name
        manifest = tomllib.loads((self.folder / "example.toml").read_text("utf-8"))
        self.title: str = manifest["title"]
        self.summary: str = manifest["summary"]
        self.made_up: str = manifest["made_up"]
        self.needs: list[str] = manifest.get("needs", [])
        self.table = Table(**manifest["table"])
        lists = manifest.get("lists", {})
        self.lists = [Table(name, "csv", columns) for name, columns in lists.items()]
        self.charts: list[dict[str, Any]] = manifest["charts"]

    def script(self, name: str) -> dict[str, Any]:
        """What the example's NAME.py defines. Empty if it has none."""
        file = self.folder / f"{name}.py"
        return runpy.run_path(str(file)) if file.exists() else {}

    def statements(self) -> Iterator[tuple[str | None, str]]:
        """Each statement of queries.sql, after the name in its `-- result:` comment, if any."""
        text = (self.folder / "queries.sql").read_text("utf-8")
        for statement in re.split(r";[ \t]*$", text, flags=re.MULTILINE):
            named = re.search(r"^-- result: (\w+)", statement, flags=re.MULTILINE)
            if re.sub(r"--.*", "", statement).strip():
                yield (named[1] if named else None), statement
