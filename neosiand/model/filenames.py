"""The legal path for a file that a person named freely."""

import hashlib
import itertools
import re
import unicodedata
from collections.abc import Iterator

_MARKDOWN = re.compile(r"\.(?:md|markdown)\Z", re.IGNORECASE)


def is_markdown(name: str) -> bool:
    return _MARKDOWN.search(name) is not None


def title_of(name: str) -> str:
    readable = name.encode(errors="surrogateescape").decode(errors="replace")
    return unicodedata.normalize("NFC", _MARKDOWN.sub("", readable))


def legal_paths(title: str) -> Iterator[str]:
    """Paths inside the grammar for a name outside it, best first."""
    parts = [_legal_part(part) for part in title.split("/")]
    path = "/".join([*parts[:-1][:5], parts[-1]])
    return itertools.chain([path], (f"{path}-{number}" for number in itertools.count(2)))


def _legal_part(part: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", part) if not unicodedata.combining(c))
    legal = re.sub(r"[^A-Za-z0-9_.]+", "-", plain)[:70].strip("-.")
    if legal and not any(c.isalnum() and not c.isascii() for c in plain):
        return legal
    # Letters were lost, so a short hash keeps such names apart.
    return f"{legal or 'note'}-{hashlib.sha256(part.encode()).hexdigest()[:6]}"
