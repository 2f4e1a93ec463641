"""Tables for a terminal, plain lines for a pipe, one object for --json. Stored text is made inert on the way."""

from __future__ import annotations

import sys
import time

from neosiand.protocol.text import inert, one_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence


def emit(result: object) -> None:
    import json

    print(json.dumps(result))


def say(text: str) -> None:
    print(inert(text))


def warn(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def fail(error: object, hint: str | None) -> None:
    warn(f"error: {error}" + (f"\nhint: {hint}" if hint else ""))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """The last column takes the width that is left. `empty` goes to stderr, so that a pipe gets only rows."""
    cells = [["-" if cell is None else one_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        warn(empty)
    elif sys.stdout.isatty():
        from rich.console import Console  # 40 ms, which only a person waits for
        from rich.padding import Padding
        from rich.table import Table
        from rich.text import Text

        console = Console(markup=False, emoji=False, highlight=False)
        shown = [column for column in range(len(headings)) if any(row[column] != "-" for row in cells)]
        widths = [max(len(row[column]) for row in (headings, *cells)) + 2 for column in shown]
        # Where the last column would be squeezed, it goes under its row instead.
        stacked = sum(widths[:-1]) + min(widths[-1], 40) > console.width
        if stacked:
            for row in cells:
                console.print(Text.assemble((row[0], "cyan"), *((f"  {row[c]}", "dim") for c in shown[1:-1])))
                console.print(Padding(row[shown[-1]], (0, 0, 0, 2), expand=False))
            return
        grid = Table(box=None, pad_edge=False, header_style="bold")
        for column in shown:
            style = "cyan" if column == 0 else "" if column == shown[-1] else "dim"
            grid.add_column(headings[column], style=style, overflow="fold", no_wrap=column != shown[-1])
        for row in cells:
            grid.add_row(*(row[column] for column in shown))
        console.print(grid)
    else:
        print("\n".join("  ".join(row) for row in cells))


def when(stamp: str | None) -> str | None:
    """A stored time: local and short on a terminal, as it is in a pipe."""
    return local(stamp, "%Y-%m-%d %H:%M") if stamp and sys.stdout.isatty() else stamp


def local(stamp: str, layout: str) -> str:
    from datetime import datetime

    return time.strftime(layout, time.localtime(datetime.fromisoformat(stamp).timestamp()))


def presence(row: dict[str, object]) -> str:
    return f"{row['state']}{', wakeable' if row['wakeable'] else ''}"


def aside(news: dict[str, object]) -> None:
    """What the daemon says while a request waits: a warning, or progress on one line that rewrites itself."""
    if "warning" in news:
        warn(f"warning: {news['warning']}")
    elif sys.stderr.isatty():
        text = news.get("progress") or (f"indexing: {news['pending']:,} to go" if news.get("pending") else "")
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
