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
    complete = history.complete()
    peers = [e for e in history.entries.values() if share in e.curve and e.latency is not None]
    if len(complete) < _FEWEST_COMPLETE and len(peers) < _FEWEST_PEERS:
        return None
    rank = ranks(np.array([(history.promise(e, share)[0], e.latency) for e in peers]))
    ahead, where = (
        int((rank < rank[peers.index(entry)]).sum()),
        f"at 1/{1 / share:.0f} of its length",
    )
    if ahead >= len(peers) / 2:
        return f"{where}, {ahead} of {len(peers)} trials had a better Pareto rank"
    error, doubt = history.promise(entry, share)
    points = np.array([(e.error, e.latency) for e in complete]).reshape(-1, 2)
    if (
        len(complete) >= _FEWEST_COMPLETE
        and (points <= (error - doubt, entry.latency)).all(1).any()
    ):
        return f"{where}, a faster trial had already ended better than this one could hope to"
    return None
