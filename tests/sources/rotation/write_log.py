"""Logs numbered lines to app.log over a few seconds. Usage: write_log.py size|time LINES"""

import logging
import sys
import time
from logging.handlers import RotatingFileHandler, TimedRotatingFileHandler


def main(rotation: str, lines: int) -> None:
    logger = logging.getLogger("app")
    if rotation == "size":
        logger.addHandler(RotatingFileHandler("app.log", maxBytes=1 << 20, backupCount=100))
    else:
        logger.addHandler(TimedRotatingFileHandler("app.log", when="S"))
    for number in range(lines):
        logger.warning("%09d %s", number, f"{number * 7919:09}" * 10)
        if number % 400 == 0:
            time.sleep(0.01)
    logging.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
