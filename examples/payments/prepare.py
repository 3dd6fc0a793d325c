"""Adds the table `words`. Chinese has no spaces, so SQL cannot split a description."""

import logging
from pathlib import Path

import jieba

from runner.engines import Engine
from runner.example import Table
from runner.lists import add_list

WORDS = Table("words", "csv", {"description": "STRING", "word": "STRING"})


def prepare(engine: Engine, out: Path) -> None:
    jieba.setLogLevel(logging.WARNING)
    jieba.dt.tmp_dir = str(out)
    descriptions = engine.query("SELECT DISTINCT description FROM payments").rows
    words = (
        (description, word.lower())
        for (description,) in descriptions
        for word in jieba.cut(description or "")
        # Single characters are mostly particles, and numbers say nothing of what was bought.
        if len(word) > 1 and word.isalpha()
    )
    add_list(engine, WORDS, words, out)
