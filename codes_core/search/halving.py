"""Asynchronous successive halving by Pareto rank."""

from __future__ import annotations

import numpy as np

from codes_core.search.history import Entry, History, ranks

RUNGS = (1 / 8, 1 / 4, 1 / 2)  # shares of a trial's length
_FEWEST_COMPLETE, _FEWEST_PEERS = 3, 8  # either is enough to judge by


def objection(history: History, entry: Entry, share: float, warmup: float) -> str | None:
    """Why a trial that has reached the rung `share` should stop, if it should.

    Trials are ranked on their promised errors and their latencies together, so the fastest
    network is never behind, and nothing is decided while the learning rate still rises.
    """
    if share <= warmup or entry.latency is None:
        return None
    peers = [entry, *history.peers(entry, share)]
    knows_ends = len(history.complete) >= _FEWEST_COMPLETE
    if not knows_ends and len(peers) < _FEWEST_PEERS:
        return None
    errors, doubt = history.promises(peers, share)
    rank = ranks(np.column_stack([errors, np.array([peer.latency for peer in peers])]))
    ahead, where = int((rank < rank[0]).sum()), f"at 1/{1 / share:.0f} of its length"
    if ahead >= len(peers) / 2:
        return f"{where}, {ahead} of {len(peers)} trials had a better Pareto rank"
    if knows_ends and (history.points <= (errors[0] - doubt, entry.latency)).all(1).any():
        return f"{where}, a faster trial had already ended better than this one could hope to"
    return None
