"""Measure the installed wheel beside neosian 1.12.2, and exit 1 when a target is missed.

Copies of the stores go in TMPDIR, which should be on a real disk: the hooks' times include flushing to it.
"""

import argparse
import os
import platform
import sys
import tempfile
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.bench import backfill, report, wake  # noqa: F401 (they add their rows)
from tests.bench.meaning import embeddings  # noqa: F401 (after those, as its row is the last)
from tests.bench.rows import ROWS, first_index
from tests.bench.subjects import Ours, Peer, install_wheel
from tests.support import tools


@dataclass
class Bench:
    ours: list[Ours]  # smallest store first
    peers: dict[int, Peer]  # by size of store
    bare: list
    runs: int


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[1000, 100_000], help="sizes of store")
    parser.add_argument("--runs", type=int, default=21, help="runs behind each median")
    parser.add_argument("--only", action="append", choices=ROWS, help="a row to measure; may be repeated")
    parser.add_argument("--no-peer", action="store_true", help="leave neosian out")
    options = parser.parse_args()
    if options.runs < 1 or min(options.turns) < 1000:
        parser.error("it takes at least 1 run and 1000 turns")
    if not options.no_peer and not tools.TOOLS["neosian"].find():
        parser.error("neosian is not installed: run `python -m tests.support.tools`, or pass --no-peer")
    return options


def progress(step):
    print(f"{step}…", file=sys.stderr, flush=True)


def main():
    options = parse()
    with tempfile.TemporaryDirectory(prefix="neosiand-bench-") as name, ExitStack() as stack:
        scratch = Path(name)
        progress("Installing the wheel")
        binaries = install_wheel(scratch / "venv")
        bench = Bench([], {}, [binaries / "python", "-I", "-S", "-c", "pass"], options.runs)
        figures, failed = [], []
        for size in sorted(set(options.turns)):
            progress(f"Preparing {size:,} turns")
            bench.ours.append(stack.enter_context(Ours(scratch / f"ours-{size}", size, binaries)))
            if not options.no_peer:
                bench.peers[size] = Peer(scratch / f"peer-{size}", size, tools.TOOLS["neosian"].find())
            os.sync()  # or the copies would still be going to the disk during the first rows
            figures += first_index(bench.ours[-1])
        for name, measure in ROWS.items():
            if name in (options.only or ROWS):
                progress(f"Measuring {name}")
                try:
                    figures += measure(bench)
                except AssertionError:  # the other rows of a long run are still worth having
                    traceback.print_exc()
                    failed.append(name)

    table, all_met = report.table(figures)
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}.")
    print(f"Medians of {options.runs} whole processes, fewer for neosian and for 50 sessions.")
    print("Bare is `python -I -S -c pass`, and brackets hold multiples of it. Growth is against the smallest store.\n")
    print(table)
    if failed:
        print(f"\nThese did not do their job, and have no figure: {', '.join(failed)}.")
    return 0 if all_met and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
