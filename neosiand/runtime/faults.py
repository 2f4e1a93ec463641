"""Describing an exception for the log, which must hold no stored text."""

import os
import traceback

from neosiand.protocol.errors import Refusal


def fault(error: BaseException) -> dict[str, object]:
    """Its kind and its place. Its message may quote what it choked on, so that stays out."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    described: dict[str, object] = {"error": type(error).__name__}
    if isinstance(error, Refusal):
        described["code"] = error.code
    if isinstance(cause := error.__cause__ or error, OSError) and cause.errno:
        described["cause"] = os.strerror(cause.errno)
    return described | {"at": [f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in frames]}
