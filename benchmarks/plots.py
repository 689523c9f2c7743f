"""The plots of README.md and docs/performance.md, as SVG for light and dark pages alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from harness import GIB, KIB, MIB, format_size
from records import Forecast, Records, grouped

# With no background of its own, each colour has to stand out from both white and black.
INK = "#7d8590"
COLOURS = ["#2f81f7", "#db6d28", "#2ea043", "#a371f7", "#db61a2"]
SIZE_TICKS = [KIB, 32 * KIB, MIB, 32 * MIB]
MARKERS = "osD^v"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "unisono",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.titlesize": 10,
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], INK),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    "ytick.left": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.markersize": 4,
}

Lines = Mapping[str, Mapping[int, float]]


@dataclass(frozen=True)
class Speedup:
    ranks: int
    collective: str
    size: int
    ratio: float


def mean_lines(speedups: Sequence[Speedup], name: Callable[[Speedup], str]) -> Lines:
    return {
        label: {
            size: geometric_mean(it.ratio for it in same)
            for size, same in grouped(line, lambda it: it.size).items()
        }
        for label, line in grouped(speedups, name).items()
    }


def draw_lines(panel: Any, title: str, lines: Lines, order: Sequence[str]) -> None:
    for label, points in lines.items():
        look = order.index(label) % len(COLOURS)
        style = {"color": COLOURS[look], "marker": MARKERS[look], "label": label}
        panel.loglog(list(points), list(points.values()), **style)
    panel.set_title(title)
    panel.minorticks_off()
    panel.grid(axis="y")


def add_legend(figure: Figure, order: Sequence[str]) -> None:
    handles = {line.get_label(): line for panel in figure.axes for line in panel.lines}
    figure.legend([handles[it] for it in order], order, loc="outside lower center", ncols=5)


def speedup_figure(panels: Mapping[str, Lines], order: Sequence[str]) -> Figure:
    figure = Figure(figsize=(8.4, 3.2), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    ratios = [it for lines in panels.values() for line in lines.values() for it in line.values()]
    low, high = min(1, *ratios) / 1.1, max(ratios) * 1.15
    ticks = [it for it in (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 16, 32) if low <= it <= high]
    for panel, (title, lines) in zip(axes, panels.items(), strict=True):
        draw_lines(panel, title, lines, order)
        panel.axhline(1, color=INK, linestyle="--", linewidth=1)
        panel.set_xticks(SIZE_TICKS, map(format_size, SIZE_TICKS))
        panel.set_yticks(ticks, [f"{it:g}\N{MULTIPLICATION SIGN}" for it in ticks])
        panel.set_ylim(low, high)
    axes[0].set_ylabel("speed-up")
    add_legend(figure, order)
    return figure


def by_collective(speedups: Sequence[Speedup], title: str) -> Figure:
    panels = {
        title.format(ranks): mean_lines(same, lambda it: it.collective)
        for ranks, same in grouped(speedups, lambda it: it.ranks).items()
    }
    return speedup_figure(panels, list(grouped(speedups, lambda it: it.collective)))


def headline(on_cpus: Sequence[Speedup], on_gpu: Sequence[Speedup]) -> Figure:
    sides = {"CPUs, against the best MPI": on_cpus, "One GPU, against NCCL": on_gpu}
    panels = {
        title: mean_lines(speedups, lambda it: f"{it.ranks} ranks")
        for title, speedups in sides.items()
    }
    counts = sorted({it.ranks for it in [*on_cpus, *on_gpu]})
    return speedup_figure(panels, [f"{ranks} ranks" for ranks in counts])


def scale(forecasts: Sequence[Forecast]) -> Figure:
    chosen = [it for it in forecasts if it.collective == "all-reduce"]
    by_size = grouped(chosen, lambda it: format_size(it.bytes))
    times = {1: "1 µs", 1e2: "100 µs", 1e4: "10 ms", 1e6: "1 s"}
    counts = {float(it): str(it) for it in (1, 10, 100, 1000)}
    sizes = {float(it): format_size(it) for it in (32 * KIB, MIB, 32 * MIB, GIB)}
    measures: dict[str, tuple[Callable[[Forecast], float], Mapping[float, str]]] = {
        "Time of an all-reduce": (lambda it: it.time_us, times),
        "Connections of a rank": (lambda it: it.connections, counts),
        "Memory of a rank": (lambda it: it.memory_bytes, sizes),
    }
    figure = Figure(figsize=(8.4, 3.0), layout="constrained")
    for panel, (title, (of, ticks)) in zip(figure.subplots(1, 3), measures.items(), strict=True):
        lines = {name: {it.ranks: of(it) for it in own if of(it)} for name, own in by_size.items()}
        draw_lines(panel, title, lines, list(by_size))
        panel.set_xticks([8, 64, 512, 4096], ["8", "64", "512", "4,096"])
        panel.set_yticks(list(ticks), ticks.values())
        panel.set_xlabel("ranks")
    add_legend(figure, list(by_size))
    return figure


def figures(records: Records) -> Iterator[tuple[str, Figure]]:
    on_cpus = [
        Speedup(grid.ranks, cell.collective, cell.size, cell.speedup())
        for grid in records.grids
        if grid.mode == "plain"
        for cell in grid.cells
    ]
    on_gpu = [
        Speedup(cell.ranks, cell.collective, cell.size, cell.speedup)
        for cell in records.gpu_cells
        if cell.variant == "graph" and cell.speedup
    ]
    if on_cpus:
        yield "speed-cpu", by_collective(on_cpus, "{} ranks, against the best MPI")
    if on_gpu:
        yield "speed-gpu", by_collective(on_gpu, "{} ranks, against NCCL")
    if on_cpus and on_gpu:
        yield "speed", headline(on_cpus, on_gpu)
    if records.forecasts:
        yield "scale", scale(records.forecasts)


def draw(records: Records, folder: Path) -> Iterator[Path]:
    """Each plot for which there are records."""
    with matplotlib.rc_context(STYLE):
        for name, figure in figures(records):
            path = folder / f"{name}.svg"
            figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
            yield path
