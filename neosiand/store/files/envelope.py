"""A document's file: a YAML header between `---` lines, then the body byte for byte."""

import json
import os
import re
import stat

import msgspec

from neosiand.model import frontmatter
from neosiand.model.documents import Document, Version
from neosiand.model.time import iso
from neosiand.protocol import names
from neosiand.protocol.errors import Refusal

FORMAT = 1
LARGEST_FILE = 64 << 20
_OWN_KEYS = ("version", "created_at", "updated_at", "actor", "redacted")
_MARK = re.compile(r"""(?:^|[{,] *)["']?neosian_format["']? *:""", re.MULTILINE)
_PLAIN_KEY = re.compile(r"(?!(?:true|false|null|yes|no|on|off)\Z)[a-z_][a-z0-9_-]*", re.IGNORECASE)
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class Unreadable(Refusal):
    def __init__(self, scope: str, path: str, reason: str, *, newer: bool = False) -> None:
        hint = "upgrade neosiand" if newer else "correct the file, or move it out of the store"
        details: dict[str, object] = {"scope": scope, "path": path, "reason": reason}
        super().__init__("memory_format_unsupported", f"{path} cannot be read: {reason}", hint, details)
        self.newer = newer


def check_file(scope: str, path: str, file: str) -> None:
    """Refuse, before opening it, what would hang a reader or fill its memory."""
    try:
        found = os.stat(file)
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISREG(found.st_mode):
        raise Unreadable(scope, path, "a folder or device has its file's name")
    if found.st_size > LARGEST_FILE:
        raise Unreadable(scope, path, f"it is larger than {LARGEST_FILE >> 20} MiB")
    if not os.access(file, os.R_OK):
        raise Unreadable(scope, path, "its file may not be read")


def decode(scope: str, path: str, data: bytes) -> Document | str:
    """The document, or the whole text of a file that has no envelope."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Unreadable(scope, path, f"it is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    header, body = frontmatter.split(text)
    if header is None or not _MARK.search(header):
        return text
    try:
        extra = frontmatter.load(header)
    except ValueError as error:
        raise Unreadable(scope, path, str(error)) from None
    if "neosian_format" not in extra:
        return text
    if (found := extra.pop("neosian_format")) != FORMAT:
        raise Unreadable(scope, path, f"its format is not {FORMAT}", newer=isinstance(found, int) and found > FORMAT)
    own = {key: extra.pop(key) for key in _OWN_KEYS if key in extra}
    try:
        return msgspec.convert(own | {"scope": scope, "path": path, "content": body, "extra": extra}, Document)
    except msgspec.ValidationError as error:
        raise Unreadable(scope, path, f"its header is wrong: {error}") from None


def is_edited(found: Document | str | None, last: Version | None) -> bool:
    """Whether a file, its bare text or its absence disagrees with the newest row of its history."""
    logged = last.content if last and last.action != "deleted" else None
    if isinstance(found, Document):
        return found.content != logged
    return found is not None or logged is not None


def encode(document: Document) -> bytes:
    lines = [
        f"neosian_format: {FORMAT}",
        f"version: {document.version}",
        f"created_at: '{iso(document.created_at)}'",
        f"updated_at: '{iso(document.updated_at)}'",
    ]
    if (actor := document.actor) is not None:
        lines.append(f"actor: {actor if names.is_valid('actor', actor) else _flow(actor)}")
    if document.redacted:
        lines.append("redacted: true")
    for key, value in document.extra.items():
        lines.append(f"{key if _PLAIN_KEY.fullmatch(key) else _flow(key)}: {_flow(value)}")
    return "\n".join(["---", *lines, "---", document.content]).encode(errors="replace")


def _flow(value: object) -> str:
    """One-line JSON, which is also YAML once the characters that YAML forbids are escaped."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
