"""How well conflicts are nominated, through a real daemon: `python -m tests.quality.conflicts [tuning|held-out]`.

With a half named, its mistakes are listed too.
"""

import hashlib
import sys
import tempfile
from pathlib import Path

from tests.support.daemon import InnerDaemon
from tests.support.machine import Machine

LABELS = ("conflict", "duplicate", "compatible")
HALVES = ("tuning", "held-out")


def pairs(half):
    """Each label's pairs are ordered by their SHA-256, and dealt to the halves in turn."""
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    lines.sort(key=lambda line: hashlib.sha256(line.encode()).digest())
    rows = [line.replace("\\n", "\n").split(" | ") for line in lines]
    return [row for label in LABELS for row in [row for row in rows if row[0] == label][HALVES.index(half) :: 2]]


def verdict(daemon, scope, older, newer):
    """What the writer of the newer note is told, in a scope that holds only the older."""
    caller = daemon.caller(scope=f"test:{scope}", actor="mcp:test")
    for path, content in (("a", older), ("b", newer)):
        answer = daemon.tool("memory", caller, command="create", path=f"/memories/{path}", content=content)
    hint = answer.hint or ""
    return "conflict" if "may contradict" in hint else "duplicate" if "may repeat" in hint else "compatible"


def main(halves):
    with tempfile.TemporaryDirectory() as folder, Machine(folder) as machine, InnerDaemon(machine) as daemon:
        for half in halves or HALVES:
            told = [(row, verdict(daemon, f"{half}-{n}", *row[1:])) for n, row in enumerate(pairs(half))]
            print(f"{half:<12}{'pairs':>7}{'as conflict':>13}{'as duplicate':>14}{'nominated':>11}")
            for label in LABELS:
                said = [found for row, found in told if row[0] == label]
                conflicts, duplicates = said.count("conflict"), said.count("duplicate")
                share = (conflicts + duplicates) / len(said)
                print(f"{label:<12}{len(said):>7}{conflicts:>13}{duplicates:>14}{share:>11.0%}")
            for row, found in told if halves else ():
                if found != row[0]:
                    print(f"  taken as {found}: {row}")


if __name__ == "__main__":
    main(sys.argv[1:])
