"""MCP's framing, one JSON-RPC message a line, which a connection switches to with the request `mcp`."""

import json
import re

LONGEST_LINE = 16 << 20
PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
_KEPT = 256  # bytes at each end of a line that is too long
_ID = rb'"id"\s*:\s*(0|-?[1-9][0-9]{0,18}|"[\w .:-]*")\s*'
_TEXT_MEMBER = rb'\s*"\w+"\s*:\s*"[^"\\]*"\s*'


def error_line(request_id: object, code: int, message: str) -> bytes:
    error = {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
    return json.dumps(error).encode() + b"\n"


class TooLong:
    """A line past the limit. Its id is known when it stands before or after the parameters, as clients write it."""

    def __init__(self, ends: bytes) -> None:
        found = re.match(rb"\s*\{(?:%b,)*\s*%b," % (_TEXT_MEMBER, _ID), ends[:_KEPT])
        found = found or re.search(rb"%b(?:,%b)*\}\s*\Z" % (_ID, _TEXT_MEMBER), ends[-_KEPT:])
        message = f"the message is past the limit of {LONGEST_LINE >> 20} MiB; send less at a time"
        self.answer = error_line(found and json.loads(found[1]), INVALID_REQUEST, message)


class LineReader:
    """Turns a stream, split anywhere, into its lines that are not blank, without their line feeds."""

    def __init__(self, longest: float = LONGEST_LINE) -> None:
        self._longest, self._buffer, self._too_long = longest, bytearray(), False

    def feed(self, data: bytes | bytearray) -> list[bytes | TooLong]:
        *endings, rest = data.split(b"\n")
        lines: list[bytes | TooLong] = []
        for ending in endings:
            self._add(ending)
            if line := bytes(self._buffer).strip():
                lines.append(TooLong(line) if self._too_long else line)
            self._buffer, self._too_long = bytearray(), False
        self._add(rest)
        return lines

    def _add(self, data: bytes | bytearray) -> None:
        self._buffer += data
        if self._too_long or len(self._buffer) > self._longest:
            self._too_long = True
            del self._buffer[_KEPT:-_KEPT]
