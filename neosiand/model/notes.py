"""What a note says about itself: its kind, weight, lifetime and links. Frontmatter and wiki links both feed this."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from msgspec import Struct

from neosiand.model import frontmatter
from neosiand.model.documents import strings_in
from neosiand.protocol.text import one_line

MOST_LINKS = 128
SUPERSEDES, SUPERSEDED_BY = "supersedes", "superseded_by"
RETIRING = SUPERSEDES, SUPERSEDED_BY


class KindOfNote(NamedTuple):
    importance: float
    half_life_days: float  # of disuse
    tier: str


KINDS = {
    "principle": KindOfNote(0.95, math.inf, "semantic"),
    "constraint": KindOfNote(0.85, 365, "semantic"),
    "decision": KindOfNote(0.8, 180, "semantic"),
    "preference": KindOfNote(0.7, 180, "semantic"),
    "relationship": KindOfNote(0.6, 90, "semantic"),
    "fact": KindOfNote(0.6, 90, "semantic"),
    "event": KindOfNote(0.5, 30, "episodic"),
    "task_state": KindOfNote(0.5, 10, "working"),
    "transient": KindOfNote(0.3, 3, "working"),
}
TIERS = {"working": 1.0, "episodic": 1.0, "semantic": 1.0, "archival": 0.3}  # each with its share of the importance
_LEVELS = {"critical": 1.0, "high": 0.85, "medium": 0.6, "normal": 0.6, "low": 0.3}
# The first that matches names the kind.
_CUES = {
    kind: re.compile(pattern, re.IGNORECASE)
    for kind, pattern in {
        "task_state": r"^(?:todo|wip|next steps?|in progress|blocked)\b|\b(?:still (?:need|have) to|left to do)\b",
        "transient": r"\b(?:for now|right now|temporar(?:y|ily)|until (?:tomorrow|tonight|monday)|today only)\b",
        "preference": r"\b(?:prefers?|preferred|(?:i|user) (?:likes?|dislikes?|wants?|hates?)|would rather)\b",
        "decision": r"\b(?:decided|decision|chose|we (?:went|go) with|settled on|agreed (?:to|on|that))\b",
        "constraint": r"\b(?:never|always|must(?:n't)?|may not|forbidden)\b|^(?:please )?(?:do not|don't|only)\b",
        "relationship": r"\b(?:reports to|is the (?:owner|maintainer|lead) of|owns|maintains|works (?:with|for))\b",
        "event": r"\b(?:yesterday|this morning|last (?:night|week|month)|\d+ \w+ ago|on \d{4}-\d\d-\d\d)\b",
    }.items()
}
_CODE = re.compile(r"^```.*?(?:^```|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
# `[[target]]`, perhaps typed as `relation:: [[target]]` or `- relation [[target]]`. A shell's `[[ -f x ]]` is none.
_LINK = re.compile(
    r"(?:\b([a-z][\w-]{0,39}):: *|^ *[-*] +([a-z_]{1,40}) +)?\[\[(?! )([^\[\]\n]{1,512})\]\]", re.M | re.I
)
_BOOKKEEPING = re.compile(r"^(?:kind|tier|importance|expires|expires_at): *[\w.:'+-]{1,27}\r?\n", re.M | re.I)
_RELATIONS = (*RETIRING, "related", "depends_on", "contradicts", "part_of")


class Link(NamedTuple):
    relation: str
    target: str  # a path, a name, a mounted path, or `<conversation>#<turn>`


class NoteFacts(Struct, frozen=True):
    description: str
    kind: str
    tier: str
    importance: float
    expires_at: datetime | None
    links: list[Link]
    problems: list[str]  # values that were not understood, and so not used


def facts_of(content: str) -> NoteFacts:
    fields, body = frontmatter.of_note(content)
    fields = {re.sub("[- ]", "_", key): value for key, value in fields.items() if value not in (None, "")}
    description, problems = _description(fields, body), []
    # Other tools use `kind` and `tier` in senses of their own, so a foreign value there is no fault.
    kind = given if (given := _word(fields.get("kind"))) in KINDS else infer_kind(description)
    tier = given if (given := _word(fields.get("tier"))) in TIERS else KINDS[kind].tier
    importance = _importance(fields.get("importance", KINDS[kind].importance))
    if importance is None:
        problems.append("its importance is not a number from 0 to 1, or low, medium, high or critical")
    expires = _time(expiry) if (expiry := fields.get("expires_at", fields.get("expires"))) is not None else None
    if expiry is not None and expires is None:
        problems.append("its expiry is not a date like 2027-03-01")
    weight = (KINDS[kind].importance if importance is None else importance) * TIERS[tier]
    return NoteFacts(
        description, kind, tier, weight, expires, list(dict.fromkeys(_links(fields, body)))[:MOST_LINKS], problems
    )


def without_bookkeeping(content: str) -> str:
    """Without the fences and the lines of frontmatter that many notes have alike."""
    header, body = frontmatter.split(content)
    return _BOOKKEEPING.sub("", header or "") + body


def infer_kind(text: str) -> str:
    return next((kind for kind, cue in _CUES.items() if cue.search(text)), "fact")


def strength(kind: str, importance: float, used_at: datetime, now: datetime) -> float:
    """Importance, decayed since the note was last written or read. It is never stored, and only orders."""
    return importance * math.pow(0.5, max((now - used_at) / timedelta(days=1), 0) / KINDS[kind].half_life_days)


def standing(kind: str, importance: float, used_at: datetime) -> float:
    """Orders notes of one kind as `strength` does at any moment, so an index can hold it."""
    return math.log2(max(importance, 1e-6)) + used_at.timestamp() / 86_400 / KINDS[kind].half_life_days


def handle(name: str) -> str:
    """What a link and the note that it means have in common: the last part, without case, spacing or `.md`."""
    return "".join(filter(str.isalnum, name.rstrip("/").rpartition("/")[2].casefold().removesuffix(".md")))


def _description(fields: dict[str, Any], body: str, width: int = 120) -> str:
    if isinstance(description := fields.get("description"), str) and description.strip():
        return one_line(description, width)
    lines = [line.strip() for line in body.lstrip("\ufeff \r\n")[: width * 8].splitlines()]
    return one_line(
        " ".join(f"{line.lstrip('# ')}:" if line.startswith("#") else line for line in lines), width
    ).rstrip(":")


def _links(fields: dict[str, Any], body: str) -> Iterator[Link]:
    typed = fields["links"] if isinstance(fields.get("links"), dict) else {}
    for relation, value in ({key: fields.get(key) for key in _RELATIONS} | typed).items():
        for text in strings_in(value):
            for target in re.findall(r"\[\[([^\[\]]+)\]\]", text) or text.split(","):
                yield Link(_word(relation)[:40], _target(target))
    for match in _LINK.finditer(_CODE.sub("", body) if "[[" in body else ""):
        yield Link(_word(match[1] or match[2] or "links_to"), _target(match[3]))


def _target(text: str) -> str:
    """Without its alias, and without a heading unless that is a turn's number."""
    name, _, part = text.partition("|")[0].partition("#")
    return one_line(name, 512) + (f"#{part.strip()}" if part.strip().isdecimal() else "")


def _word(value: object) -> str:
    return re.sub(r"\W+", "_", str(value).strip().lower())


def _importance(value: object) -> float | None:
    try:
        number = _LEVELS.get(_word(value)) or float(str(value).replace(",", "."))
    except ValueError:
        return None
    return number if 0 <= number <= 1 else None


def _time(value: object) -> datetime | None:
    """A bare date lasts through its day. Without an offset a time is UTC, as a note has no zone."""
    text = re.sub(
        r"^(\d{4})[/.-](\d\d?)[/.-](\d\d?)", lambda m: f"{m[1]}-{m[2]:0>2}-{m[3]:0>2}", str(value).strip().upper()
    )
    try:
        at = datetime.fromisoformat(text) + timedelta(days=len(text) == 10)
    except (ValueError, OverflowError):
        return None
    return at if at.tzinfo else at.replace(tzinfo=UTC)
