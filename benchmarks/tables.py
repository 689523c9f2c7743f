"""The tables of docs/performance.md for CPUs, GPUs and large jobs, in Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import geometric_mean, median

import cpu
import gpu
from harness import format_size
from records import Forecast, Grid, Records, grouped


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [head, *rows]]
    lines.insert(1, "|---|" + "--:|" * (len(head) - 1))
    return "\n".join(lines)


def figure(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}\N{MULTIPLICATION SIGN}"


def cpu_summary(grids: Sequence[Grid]) -> str:
    def row(grid: Grid) -> list[str]:
        worst = min(grid.cells, key=cpu.Cell.speedup)
        shared = [cell.shared_speedup() for cell in grid.cells if cell.shared_us]
        return [
            f"{grid.ranks} ranks on {grid.cores} cores, {cpu.MODES[grid.mode]}",
            times(cpu.mean_speedup(grid.cells)),
            f"{times(worst.speedup())} ({worst.collective}, {format_size(worst.size)})",
            ", ".join(map(times, shared)),
        ]

    head = ["Over the best MPI", "Mean", "Worst cell", "Allocated all-reduce, by size from 1 MiB"]
    return table(head, map(row, grids))


def cpu_grid(grid: Grid) -> str:
    def entry(cell: cpu.Cell, ours_us: Sequence[float]) -> str:
        return f"{figure(cell.best_us())} / {figure(median(ours_us))}" if ours_us else ""

    rows = []
    for name, cells in grouped(grid.cells, lambda it: it.collective).items():
        rows.append([name, *(entry(it, it.heap_us) for it in cells)])
        rows[-1].append(times(cpu.mean_speedup(cells)))
        if shared := [it.shared_speedup() for it in cells if it.shared_us]:
            rows.append(["on allocated buffers", *(entry(it, it.shared_us) for it in cells)])
            rows[-1].append(times(geometric_mean(shared)))
    sizes = map(format_size, grouped(grid.cells, lambda it: it.size))
    return table([f"{grid.ranks} ranks: best MPI / Unisono, µs", *sizes, "Mean"], rows)


def gpu_summary(cells: Sequence[gpu.Cell]) -> str:
    def entry(series: Sequence[gpu.Cell]) -> str:
        ratios = gpu.speedups(series)
        return f"{times(geometric_mean(ratios))}, {times(min(ratios))}" if ratios else ""

    counts = list(grouped(cells, lambda it: it.ranks))
    rows = [
        [", ".join(name), *(entry([it for it in series if it.ranks == ranks]) for ranks in counts)]
        for name, series in grouped(cells, lambda it: (it.collective, it.variant)).items()
    ]
    return table(["Over NCCL: mean, worst size", *(f"{it} ranks" for it in counts)], rows)


def gpu_all_reduce(cells: Sequence[gpu.Cell]) -> str:
    def entry(cell: gpu.Cell) -> str:
        return f"{figure(cell.nccl.time_us)} / {figure(cell.ours.time_us)}" if cell.nccl else ""

    chosen = [it for it in cells if (it.collective, it.variant) == ("all-reduce", "graph")]
    counts = grouped(chosen, lambda it: it.ranks)
    by_size = grouped(chosen, lambda it: it.size).items()
    rows = [[format_size(size), *map(entry, same)] for size, same in by_size]
    return table(["All-reduce: NCCL / Unisono, µs", *(f"{it} ranks" for it in counts)], rows)


def scale_all_reduce(forecasts: Sequence[Forecast]) -> str:
    def entry(it: Forecast) -> str:
        bound = "≥ " if it.simulated_us is None else ""
        name = it.algorithm.removeprefix("hierarchical-")
        return f"{name}: {bound}{figure(it.time_us)}, {it.connections}"

    chosen = [it for it in forecasts if it.collective == "all-reduce"]
    sizes = map(format_size, grouped(chosen, lambda it: it.bytes))
    by_ranks = grouped(chosen, lambda it: it.ranks).items()
    rows = [[f"{ranks:,} ranks", *map(entry, same)] for ranks, same in by_ranks]
    return table(["All-reduce: algorithm, µs, connections", *sizes], rows)


def scale_costs(forecasts: Sequence[Forecast]) -> str:
    def entry(same: Sequence[Forecast]) -> str:
        memory = figure(max(it.memory_bytes for it in same) / (1 << 20))
        planning = f"{max(it.planning_us for it in same) / 1e3:.2f}"
        return f"{max(it.connections for it in same):,} / {memory} / {planning}"

    chosen = [it for it in forecasts if it.ranks in (8, 128, 1024, 4096)]
    rows = [
        [name, *(entry(same) for _, same in sorted(grouped(own, lambda it: it.ranks).items()))]
        for name, own in grouped(chosen, lambda it: it.collective).items()
    ]
    counts = (f"{ranks:,} ranks" for ranks in sorted({it.ranks for it in chosen}))
    return table(["Most connections / MiB / ms of planning", *counts], rows)


def all_of(records: Records) -> Iterator[str]:
    if records.grids:
        yield cpu_summary(records.grids)
        yield from (cpu_grid(grid) for grid in records.grids if grid.mode == "plain")
    if records.gpu_cells:
        yield gpu_summary(records.gpu_cells)
        yield gpu_all_reduce(records.gpu_cells)
    if records.forecasts:
        yield scale_all_reduce(records.forecasts)
        yield scale_costs(records.forecasts)
