"""JSON Lines logs. A row ends with a newline, so a last line without one is being written, or torn."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, TypeVar

import msgspec

from neosiand.model.documents import Redaction
from neosiand.model.turns import Turn
from neosiand.store.files.envelope import FORMAT
from neosiand.store.interface import Damaged, ignore

Row = TypeVar("Row")
_CHUNK = 1 << 14
_NUMBER = {key: re.compile(rb'"%s": *([0-9]{1,18}) *[,}]' % key.encode()) for key in ("turn", "version")}


def encode(row: msgspec.Struct) -> bytes:
    fields = msgspec.structs.asdict(row)
    if isinstance(row, Redaction):  # the one row with no format key and another name for its time
        return line_of({"ts": fields.pop("created_at")} | fields)
    if isinstance(row, Turn) and not row.redacted:
        del fields["redacted"]
    return line_of({"neosian_format": FORMAT} | fields)


def line_of(fields: dict[str, Any] | msgspec.Struct) -> bytes:
    """Rows are ASCII. msgspec is many times quicker, but cannot escape the rest."""
    with suppress(UnicodeEncodeError):
        if (line := msgspec.json.encode(fields)).isascii():
            return line + b"\n"
    return json.dumps(msgspec.to_builtins(fields), separators=(",", ":")).encode() + b"\n"


def fields_of(line: bytes) -> dict[str, Any] | None:
    try:
        fields = json.loads(line)  # msgspec's parser refuses the lone surrogates that other writers store
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None


def decode(line: bytes, kind: type[Row]) -> Row:
    """Raises ValueError, with no stored text in it."""
    if (fields := fields_of(line)) is None:
        raise ValueError("it is not a JSON object")
    if kind is Redaction:
        fields["created_at"] = fields.get("ts")
    elif fields.get("neosian_format") != FORMAT:
        raise ValueError(f"its format is not {FORMAT}")
    return msgspec.convert(fields, kind)


def number_of(line: bytes, key: str) -> int | None:
    """A row's turn or version number. It is found in damaged rows too, so that no number is used twice."""
    match = _NUMBER[key].search(line, 0, 1024)
    number = int(match[1]) if match else (fields_of(line) or {}).get(key)
    return number if isinstance(number, int) else None


def read(file: str, kind: type[Row], damaged: Damaged = ignore, after_turn: int = 0) -> Iterator[Row]:
    try:
        with open(file, "rb", buffering=_CHUNK * 4) as log:
            if after_turn:
                _seek_past(log, after_turn)
            yield from decode_all(log, kind, lambda cause: damaged(f"{os.path.basename(file)}: {cause}"))
    except (FileNotFoundError, NotADirectoryError):
        return


def decode_all(lines: Iterable[bytes], kind: type[Row], damaged: Damaged = ignore) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            try:
                yield decode(line, kind)
            except ValueError as error:
                damaged(f"line {number} is skipped, as {error}")


def is_torn(file: str) -> bool:
    try:
        with open(file, "rb", buffering=0) as log:
            size = log.seek(0, os.SEEK_END)
            return size > 0 and os.pread(log.fileno(), 1, size - 1) != b"\n"
    except (FileNotFoundError, NotADirectoryError):
        return False


def backwards(file: str) -> Iterator[bytes]:
    """The lines of a file, last first, reading no more than they take."""
    try:
        descriptor = os.open(file, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return
    try:
        position, rest, size = os.fstat(descriptor).st_size, b"", _CHUNK
        while position:
            size = min(size, position)
            position -= size
            rest = os.pread(descriptor, size, position) + rest
            end = len(rest)
            while start := rest.rfind(b"\n", 0, max(end - 1, 0)) + 1:
                yield rest[start:end]
                end = start
            rest, size = rest[:end], size * 2
        if rest:
            yield rest
    finally:
        os.close(descriptor)


def _seek_past(log: BinaryIO, turn: int) -> None:
    """Move to the first row after a turn, by bisection: rows are in order, and a log may be gigabytes."""

    def row_from(offset: int) -> tuple[int, int | None]:
        log.seek(max(offset - 1, 0))
        start = offset and offset - 1 + len(log.readline())
        numbers = (number_of(line, "turn") for line in log)
        return start, next((number for number in numbers if number is not None), None)

    low, high = 0, log.seek(0, os.SEEK_END)
    while low < high:
        middle = (low + high) // 2
        start, number = row_from(middle)
        if number is not None and number <= turn:
            low = start + 1
        elif number == turn + 1:
            low = high = start
        else:
            high = middle
    log.seek(row_from(low)[0])
