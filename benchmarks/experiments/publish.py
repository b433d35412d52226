"""Writing results into docs/experiments.md, between the comments that name each table."""

import re
from pathlib import Path

from benchmarks.experiments.results import Panel, Results

PAGE = Path(__file__).parents[2] / "docs" / "experiments.md"
# Text stays text, and the same numbers give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "renalcast", "font.size": 9}


def publish(results: Results, page: Path = PAGE) -> None:
    text = page.read_text("utf-8")
    for name, table in results.tables.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        place = re.search(f"{re.escape(opening)}.*{re.escape(closing)}", text, re.DOTALL)
        if place is None:
            raise ValueError(f"{page} has no place for {name}: add {opening} and {closing}")
        text = f"{text[: place.start()]}{opening}\n{table}\n{closing}{text[place.end() :]}"
    page.write_text(text, "utf-8")
    for name, panels in results.plots.items():
        _draw(panels, page.parent / "images" / f"experiment-{name}.svg")


def _draw(panels: list[Panel], path: Path) -> None:
    import matplotlib  # Only the `bench` extra has it.
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE):
        figure = Figure((0.8 + 3.4 * len(panels), 2.7), layout="constrained")
        for axes, panel in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            for (label, values), style in zip(
                panel.lines.items(), ("o-", "s--", "^:"), strict=False
            ):
                axes.plot(panel.x, values, style, label=label, markersize=4)
            axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label, xticks=panel.x)
            axes.spines[["top", "right"]].set_visible(False)
        figure.axes[0].legend(frameon=False)
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
