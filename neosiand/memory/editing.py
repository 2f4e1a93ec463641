"""What `view`, `str_replace` and `insert` do to a text. A line is what lies between two `\\n`."""

from neosiand.core.render import verbatim
from neosiand.protocol.errors import Refusal

MOST_PLACES = 20


def numbered(content: str, view_range: list[int] | None) -> str:
    lines = verbatim(content).split("\n")
    first, last = view_range or (1, -1)
    if not 1 <= first <= len(lines) or (last != -1 and last < first):
        raise Refusal(
            "value_error", f"view_range is outside lines 1 to {len(lines)}", "give [first, last]; -1 is the end"
        )
    last = len(lines) if last == -1 else min(last, len(lines))
    return "\n".join(f"{number:>{len(str(last))}}: {lines[number - 1]}" for number in range(first, last + 1))


def replace_once(content: str, old: str, new: str) -> str:
    if not old:
        raise Refusal("value_error", "old_str is empty", "give the text to replace, or use insert")
    if _has_crlf(content):
        old, new = old if old in content else _to_crlf(old), _to_crlf(new)
    places = [content.find(old)]
    while places[-1] >= 0 and len(places) <= MOST_PLACES:
        places.append(content.find(old, places[-1] + 1))
    if places == [-1]:
        raise Refusal("value_error", "old_str is not in the document", "view it, and copy the text exactly")
    if places[1] >= 0:
        lines = ", ".join(str(content.count("\n", 0, place) + 1) for place in places[:-1])
        raise Refusal("value_error", f"old_str occurs more than once, on lines {lines}", "add the text around it")
    return content.replace(old, new, 1)


def insert(content: str, after_line: int, text: str) -> str:
    lines = content.split("\n")
    if not 0 <= after_line <= len(lines):
        raise Refusal("value_error", f"insert_line is outside 0 to {len(lines)}", "0 inserts before the first line")
    lines.insert(after_line, text)
    return _to_crlf("\n".join(lines)) if _has_crlf(content) else "\n".join(lines)


def _has_crlf(text: str) -> bool:
    """Whether every line ends so, as in a file saved on Windows. An edit then keeps to that."""
    return 0 < text.count("\r\n") == text.count("\n")


def _to_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")
