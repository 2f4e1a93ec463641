"""Figures, their targets, and the Markdown table."""

from dataclasses import dataclass

MOST_GROWTH = 1.5


@dataclass
class Figure:
    """One measurement on one size of store. Without a target it is for information."""

    work: str
    size: int
    value: float
    unit: str
    target: str = ""
    met: bool = True
    peer: float | None = None
    bare: float | None = None
    flat: bool = False  # whether it must hold within MOST_GROWTH between the sizes

    def growth(self, smallest):
        """How many times worse this is than the figure for the smallest store."""
        if self is smallest or not (self.value and smallest.value):
            return None
        return smallest.value / self.value if self.unit == "events/s" else self.value / smallest.value

    def show(self, value):
        if value is None:
            return ""
        amount = f"{value:,.{0 if value >= 100 else 1}f} {self.unit}"
        return f"{amount} ({value / self.bare:.2f} ×)" if self.bare else amount


def table(figures):
    """The table, and whether every target is met. The smallest store's figure comes first for each work."""
    lines = [["Work", "Turns", "Bare", "neosiand", "neosian 1.12.2", "Target", "Growth", "Verdict"], ["---"] * 8]
    all_met = True
    for work in dict.fromkeys(figure.work for figure in figures):
        sizes = [figure for figure in figures if figure.work == work]
        for figure in sizes:
            growth = figure.growth(sizes[0])
            grew = figure.flat and growth is not None and growth > MOST_GROWTH
            all_met &= figure.met and not grew
            verdict = "**missed**" if not figure.met else "**missed** (growth)" if grew else "met"
            lines.append(
                [
                    work,
                    f"{figure.size:,}",
                    f"{figure.bare:.1f} ms" if figure.bare else "",
                    figure.show(figure.value),
                    figure.show(figure.peer),
                    figure.target,
                    f"{growth:.2f} ×" + (f" of {MOST_GROWTH} ×" if figure.flat else "") if growth else "",
                    verdict if figure.target else "",
                ]
            )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines), all_met
