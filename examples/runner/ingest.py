"""Gets an example's input into its buckets, with the real agent."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from . import Failure
from .example import ROOT, Example

FLAWED_FILE = re.compile(r'".*" was delivered except .*')


@dataclass(frozen=True)
class Places:
    """Where one run reads and writes. The paths are absolute."""

    out: Path
    spool: Path
    reference: Path
    lake: str
    catalog: str = ""
    table: str = ""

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


def ingest(agent: str, config: Path, places: Places, variables: dict[str, str]) -> list[str]:
    """Gives what the buckets lack: the input that this run, or an earlier one, could not read."""
    record = places.out / "incomplete.txt"
    missing = record.read_text("utf-8").splitlines() if record.exists() else []
    command = [agent, "run", "--once", "--config", str(config)]
    log_as_text = places.environment() | variables | {"SPOOLWAY_LOG_FORMAT": "text"}
    with subprocess.Popen(
        command, env=log_as_text, stderr=subprocess.PIPE, encoding="utf-8", errors="replace"
    ) as process:
        for line in process.stderr or []:
            sys.stderr.write(line)
            # Kept at once, since a later run passes over the file.
            if (found := FLAWED_FILE.search(line)) and found[0] not in missing:
                missing.append(found[0])
                record.write_text("\n".join(missing) + "\n", "utf-8")
    ending = f"spoolway ended with status {process.returncode}; its messages say why"
    if process.returncode == 0:
        return missing
    if process.returncode == 1 and missing:
        return [*missing, ending]
    raise Failure(ending)


def count_rejected(places: Places) -> Counter[str]:
    """Lines by reason. The agent names their files DATE/REASON-HOST.NUMBER."""
    counts: Counter[str] = Counter()
    for file in places.out.glob("rejected/[0-9]*/[!.]*"):
        with file.open("rb") as lines:
            counts[file.name.partition("-")[0]] += sum(1 for _ in lines)
    return counts
