"""Plots that several subjects share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from codes_core.report.axis import Axis
from codes_core.report.panel import Panel
from codes_core.report.results import COPY, COPY_STYLE, Entry, Json, Results, names, value_axis
from codes_core.report.sheet import Picture, Sheet

MOST_ROWS = 40
# Tol's muted scheme, for quantities. It shares no colour with a built-in architecture.
QUANTITY_COLOURS = (
    *("#332288", "#CC6677", "#117733", "#88CCEE", "#999933"),
    *("#AA4499", "#44AA99", "#DDCC77", "#882255", "#777777"),
)
_EDGES, _SMOOTHING_BINS = 100, 2


def copy_line(results: Results, panel: Panel) -> None:
    if series := results.first("plots", "copy_over_time"):
        panel.line(results.times, series, COPY, **COPY_STYLE)


def _shares(histogram: Json) -> tuple[np.ndarray, np.ndarray]:
    """The edges, and the share of the values below each."""
    below = np.cumsum([0, *histogram["counts"]])
    return histogram["start"] + histogram["width"] * np.arange(len(below)), below / below[-1]


def _span(histograms: Sequence[Json]) -> tuple[float, float]:
    ends = np.array([np.interp([0.02, 0.98], *_shares(h)[::-1]) for h in histograms])
    return math.floor(ends.min()), math.ceil(ends.max()) + 0.1


def densities(
    panel: Panel, histograms: Sequence[tuple[Entry, Json | None]], factor: float = 1
) -> None:
    """Smoothed densities per decade, on common edges."""
    found = [(entry, histogram) for entry, histogram in histograms if histogram]
    if not found:
        return
    edges, width = np.linspace(*_span([h for _, h in found]), _EDGES, retstep=True)
    reach = 4 * _SMOOTHING_BINS
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / _SMOOTHING_BINS) ** 2)
    for entry, histogram in found:
        density = np.diff(np.interp(edges, *_shares(histogram))) / width
        smooth = np.convolve(np.pad(density, reach, "symmetric"), kernel / kernel.sum(), "valid")
        panel.line(factor * 10 ** (edges[1:] - width / 2), smooth, entry.name, color=entry.color)


def histogram_rows(panels: Sequence[Panel], rows: Sequence[Sequence[Json | None]]) -> None:
    """In each panel, a row of colours for each of its histograms, scaled to that row's peak."""
    found = [histogram for of_panel in rows for histogram in of_panel if histogram]
    if not found:
        return
    low, high = _span(found)
    width = found[0]["width"]
    edges = np.arange(max(low, math.ceil(high) - 10), high, width)
    for panel, histograms in zip(panels, rows, strict=True):
        shares = [np.interp(edges, *_shares(h)) if h else 0 * edges for h in histograms]
        peak_rows(panel, np.diff(shares), (edges[0], edges[-1]))


def peak_rows(panel: Panel, counts: np.ndarray, ends: Sequence[float]) -> None:
    peaks = counts.max(axis=1, keepdims=True)
    panel.image(counts / np.where(peaks > 0, peaks, np.nan), ends, (-0.5, len(counts) - 0.5), 1)


def heatmaps(
    results: Results, key: str, x_label: str, correlation: str, caption: str
) -> Iterator[Picture]:
    if not (entries := results.having("plots", key)):
        return
    titles = [
        e.name + ("" if e.get(correlation) is None else f", r = {e.get(correlation):.2f}")
        for e in entries
    ]
    xs, ys = (
        [Axis(label, tight=True) for _ in entries] for label in (x_label, f"LAE ({results.unit})")
    )
    sheet, maps = Sheet(xs, ys, titles), [entry.get("plots", key) for entry in entries]
    counts = np.array([found["counts"] for found in maps])
    logs = np.log10(np.where(counts > 0, counts, np.nan))
    for panel, found, values in zip(sheet.panels, maps, logs, strict=True):
        right, top = found["tops"]
        panel.image(values, (0, right), (0, top), np.nanmax(logs))
    note = " The last row and column also hold the 0.1% of the values that lie beyond them."
    yield sheet.save(key, caption + note, "log₁₀ count")


def examples(
    results: Results,
    name: str,
    caption: str,
    found: Sequence[tuple[Entry, Json | None]],
    marks: tuple[str, Sequence[np.ndarray]] | None = None,
) -> Iterator[Picture]:
    """True and predicted trajectories. `marks` names times to rule, and gives each panel's."""
    if not any(example for _, example in found):
        return
    sheet = Sheet(results.time, value_axis(results.unit), names([entry for entry, _ in found]))
    for index, (panel, (_, example)) in enumerate(zip(sheet.panels, found, strict=True)):
        if example is None:
            continue
        for j, (label, color) in enumerate(zip(example["labels"], QUANTITY_COLOURS, strict=False)):
            predicted = np.array(example["predicted"][j], dtype=float)
            panel.line(results.times, example["truth"][j], label, color=color, linewidth=0.9)
            panel.line(results.times, predicted, color=color, linestyle="--")
            for sigmas in (1, 2, 3) if "spread" in example else ():
                reach = sigmas * np.array(example["spread"][j], dtype=float)
                ends = predicted - reach, predicted + reach
                panel.band(results.times, *ends, color=color, alpha=0.15)
        panel.key("True", color="0.3", linewidth=0.9)
        panel.key("Predicted", color="0.3", linestyle="--")
        if marks:
            time_rules(panel, marks[1][index], marks[0])
    yield sheet.save(name, caption)


def time_rules(panel: Panel, times: np.ndarray, label: str) -> None:
    if 0 < len(times) <= 60:  # more would be a grey wall
        panel.rules(times, label, color="0.7", linestyle="--", linewidth=0.5, zorder=1)
        panel.axes.grid(False, axis="x")
