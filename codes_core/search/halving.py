"""Asynchronous successive halving by Pareto rank."""

from __future__ import annotations

from codes_core.search.history import Entry, History

RUNGS = (1 / 8, 1 / 4, 1 / 2)  # shares of a trial's length
_FEWEST_COMPLETE, _FEWEST_PEERS = 3, 8  # either is enough to judge by


def objection(history: History, entry: Entry, share: float, warmup: float) -> str | None:
    """Why a trial that has reached the rung `share` should stop, if it should.

    Trials are ranked on their promised errors and their latencies together, so the fastest
    network is never behind, and nothing is decided while the learning rate still rises.
    """
    if share <= warmup or entry.latency is None:
        return None
    peers, rank = history.peers(entry, share)
    count, knows_ends = len(peers) + 1, len(history.complete) >= _FEWEST_COMPLETE
    if not knows_ends and count < _FEWEST_PEERS:
        return None
    (error,), doubt = history.promises([entry], share)
    beaten_by = rank[(peers <= (error, entry.latency)).all(1)].max(initial=-1)
    ahead, where = int((rank <= beaten_by).sum()), f"at 1/{1 / share:.0f} of its length"
    if ahead >= count / 2:
        return f"{where}, {ahead} of {count} trials had a better Pareto rank"
    if knows_ends and (history.points <= (error - doubt, entry.latency)).all(1).any():
        return f"{where}, a faster trial had already ended better than this one could hope to"
    return None
