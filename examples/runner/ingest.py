"""Gets an example's input into its buckets, with the real agent."""

import json
import os
import random
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import Failure
from .example import ROOT, Example


@dataclass(frozen=True)
class Places:
    """Where one run reads and writes. The paths are absolute."""

    out: Path
    spool: Path
    reference: Path
    lake: str

    def environment(self) -> dict[str, str]:
        """With the variables that each agent.toml reads."""
        return os.environ | {f"EXAMPLE_{k.upper()}": str(v) for k, v in vars(self).items()}


def claim(out: Path, settings: dict[str, object]) -> None:
    """Keeps one input to an output folder, since a second would be added to the first."""
    record = out / "input.json"
    if record.exists():
        before = json.loads(record.read_text("utf-8"))
        changed = ", ".join(key for key in settings if settings[key] != before.get(key))
        if changed:
            raise Failure(f"{out} holds a run with another {changed}; delete it, or use --out")
    elif out.exists() and any(out.iterdir()):
        raise Failure(f"{out} is not empty; give --out a new folder")
    else:
        out.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(settings), "utf-8")


def generate(example: Example, folder: Path, lines: int, seed: int) -> None:
    """Makes FOLDER/spool and the reference files beside it, unless they are there."""
    if folder.exists():
        return
    partial = folder.with_suffix(".partial")
    (partial / "spool").mkdir(parents=True, exist_ok=True)
    example.script("generate")["generate"](random.Random(seed), lines, partial)
    partial.rename(folder)


def find_agent() -> str:
    built = [ROOT.parent / "target" / profile / "spoolway" for profile in ("release", "debug")]
    for candidate in ["spoolway", *map(str, built)]:
        if found := shutil.which(candidate):
            return found
    raise Failure("cannot find spoolway; run `cargo build --release`, or give --spoolway")


def ingest(agent: str, example: Example, places: Places) -> None:
    command = [agent, "run", "--once", "--config", str(example.folder / "agent.toml")]
    status = subprocess.run(command, env=places.environment(), check=False).returncode
    if status != 0:
        raise Failure(f"spoolway ended with status {status}; its messages above say why")


def count_rejected(places: Places) -> Counter[str]:
    """Lines by reason. The agent names their files DATE/REASON-HOST.NUMBER."""
    counts: Counter[str] = Counter()
    for file in places.out.glob("rejected/[0-9]*/[!.]*"):
        with file.open("rb") as lines:
            counts[file.name.partition("-")[0]] += sum(1 for _ in lines)
    return counts
