#!/usr/bin/env python3
"""Runs one example from its input to its report. See README.md."""

import sys

from runner.command import main

sys.exit(main(sys.argv[1:]))
