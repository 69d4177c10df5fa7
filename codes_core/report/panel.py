"""The few kinds of marks that every figure is made of. What is missing is left out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Polygon

from codes_core.report.axis import Axis, Span

Values = Sequence[float | None] | np.ndarray
_LARGEST = 1e100  # leaves room for the arithmetic of margins and transforms


class Panel:
    def __init__(self, axes: Axes, x: Axis, y: Axis, legend: dict[str, Artist]) -> None:
        self.axes, self.x, self.y = axes, x, y
        self.spans: dict[Axis, list[Span]] = {x: [], y: []}
        self.colours: AxesImage | None = None
        self.legend = legend
        axes.set_autoscale_on(False)

    @property
    def empty(self) -> bool:
        return not all(self.spans.values())

    def _place(self, axis: Axis, values: Values) -> np.ndarray:
        array = np.array(values, dtype=float).clip(-_LARGEST, _LARGEST)
        if axis.log:
            array[array < 1 / _LARGEST] = np.nan
        if not np.isnan(array).all():
            self.spans[axis].append((np.nanmin(array), np.nanmax(array)))
        return array

    def key(self, label: str | None, **style: Any) -> None:
        """An entry of the sheet's legend."""
        if label is not None:
            self.legend.setdefault(label, Line2D([], [], **style))

    def line(self, x: Values, y: Values, label: str | None = None, **style: Any) -> None:
        xs, ys = self._place(self.x, x), self._place(self.y, y)
        alone: dict[str, Any] = {"marker": "."} if np.isfinite(xs + ys).sum() == 1 else {}
        self.axes.add_artist(Line2D(xs, ys, **(alone | style)))
        self.key(label, **style)

    def lines(self, x: Values, ys: np.ndarray, **style: Any) -> None:
        """Many alike, one for each row of `ys`."""
        points = np.stack(np.broadcast_arrays(self._place(self.x, x), self._place(self.y, ys)), -1)
        self.axes.add_collection(LineCollection(list(points), **style), autolim=False)

    def band(
        self, x: Values, low: Values, high: Values, label: str | None = None, **style: Any
    ) -> None:
        xs, lows, highs = (
            self._place(self.x, x),
            self._place(self.y, low),
            self._place(self.y, high),
        )
        if self.y.log:
            lows[np.isnan(lows)] = 1 / _LARGEST  # a band from zero runs off the axis
        known = np.isfinite(xs + lows + highs)
        if known.any():
            outline = [*np.c_[xs, lows][known], *np.c_[xs, highs][known][::-1]]
            self.axes.add_artist(Polygon(np.array(outline), linewidth=0, **style))
        if label is not None:
            self.legend.setdefault(label, Patch(linewidth=0, color="0.2", alpha=style["alpha"]))

    def rules(self, xs: Values, label: str | None = None, **style: Any) -> None:
        """Vertical lines."""
        segments = [[(x, 0), (x, 1)] for x in self._place(self.x, xs) if np.isfinite(x)]
        rules = LineCollection(segments, transform=self.axes.get_xaxis_transform(), **style)
        self.axes.add_collection(rules, autolim=False)
        self.key(label, **(style | {"color": "0.4"}))

    def dot(
        self,
        row: float,
        value: float | None,
        ends: Sequence[float] | None,
        label: str | None = None,
        **style: Any,
    ) -> None:
        """A value in a named row, with a bar between its `ends`."""
        if ends:
            self.line(ends, [row, row], color=style["color"], marker="|", markersize=9)
        self.line([value], [row], linestyle="", markersize=5, **style)
        self.key(label, **(style | {"color": "0.3", "linestyle": "", "markersize": 5}))

    def image(self, values: np.ndarray, x: Sequence[float], y: Sequence[float], top: float) -> None:
        """Rows of values from 0 to `top`, between the two ends of each axis."""
        left, right = self._place(self.x, x)
        bottom, upper = self._place(self.y, y)
        self.colours = self.axes.imshow(
            values,
            extent=(left, right, bottom, upper),
            origin="lower",
            aspect="auto",
            interpolation="none",
            vmin=0,
            vmax=top or 1,
        )
        self.axes.grid(False)
