"""Stored text on its way to a terminal or a model, where it must stay text."""

# C0 and C1 controls but tab and newline, and the overrides that reorder what a reader sees.
_CONTROLS = (*range(9), *range(11, 32), *range(127, 160), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_INERT = dict.fromkeys(_CONTROLS, "\ufffd") | dict.fromkeys((0x0D, 0x2028, 0x2029), "\n")


def inert(text: str) -> str:
    """The text with one kind of line break and no control characters."""
    return text.replace("\r\n", "\n").translate(_INERT)


def one_line(text: str, width: int | None = None) -> str:
    if width is None:
        return inert(" ".join(text.split()))
    line = one_line(text.lstrip()[: width * 8])
    return line if len(line) <= width else f"{line[: width - 1].rstrip()}…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
