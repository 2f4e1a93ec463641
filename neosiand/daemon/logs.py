"""The log: JSON lines in a rotated file. Callers log kinds, ids and places, never stored text."""

import logging
import logging.handlers
import sys

import structlog
from structlog.typing import EventDict

from neosiand.privacy.scrub import clean_value

LARGEST_LOG = 2 << 20
KEPT_LOGS = 2
LONGEST_VALUE = 400


def configure(path: str) -> None:
    logging.raiseExceptions = False  # a full disk must not stop the daemon
    logger = logging.getLogger("neosiand")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.handlers.RotatingFileHandler(path, maxBytes=LARGEST_LOG, backupCount=KEPT_LOGS))
    if sys.stderr.isatty():
        logger.addHandler(logging.StreamHandler())
    structlog.configure(
        processors=[
            _scrubbed,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=lambda *names: logger,
    )


def _scrubbed(logger: object, method: str, entry: EventDict) -> EventDict:
    cleaned: EventDict = clean_value(entry, LONGEST_VALUE)
    return cleaned
