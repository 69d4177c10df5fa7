"""Time units. Nothing converts to seconds from one that is not listed."""

from __future__ import annotations

YEAR = 3.15576e7  # Julian
_SYMBOLS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}  # letter case matters: Ms is no ms
_WORDS = {
    **dict.fromkeys(("sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
    **dict.fromkeys(("d", "day"), 86400.0),
    **dict.fromkeys(("yr", "year"), YEAR),
    **{"kyr": 1e3 * YEAR, "myr": 1e6 * YEAR, "gyr": 1e9 * YEAR},
}


def seconds_in(unit: str | None) -> float | None:
    unit = (unit or "").strip()
    return _SYMBOLS.get(unit) or _WORDS.get(unit.lower().removesuffix("s"))


def units_differ(a: str | None, b: str | None) -> bool:
    """`yr` and `years` do not, and nothing differs from no unit."""
    return bool(a and b) and (seconds_in(a) or a) != (seconds_in(b) or b)
