"""The recordings of recent calls, and how one is replayed."""

from collections.abc import Hashable
from typing import Any

from xpmetrics._backend.cupy.replay.steps import Read, Recording, ReplayState, filled
from xpmetrics._backend.runner import BoundedCache, warn_caller
from xpmetrics._backend.standard import NativeArray

MISSED = object()

# Calls with one key can take different ways, by their labels' span or by what is undefined.
_MOST_WAYS = 8

recordings: BoundedCache[tuple[Recording, ...]] = BoundedCache(128)


def remember(key: Hashable, recording: Recording) -> None:
    """Keep a recording under `key`, beside earlier ones that differ from it only after a read.

    If two threads do so at once, one recording may be lost, and is made again later.
    """
    others = [way for way in recordings.get(key) or () if _diverge_at_a_read(way, recording)]
    recordings.put(key, (recording, *others)[:_MOST_WAYS])


def _diverge_at_a_read(a: Recording, b: Recording) -> bool:
    """Whether the two are alike until one read gives two outcomes, so a replay can switch."""
    for ours, theirs in zip(a.steps, b.steps, strict=False):
        if ours != theirs:
            if not (isinstance(ours, Read) and isinstance(theirs, Read)):
                return False
            return ours.view == theirs.view and ours.size_count == theirs.size_count
    return False


def replay(key: Hashable, inputs: list[NativeArray]) -> Any:
    """The result of the call, or `MISSED` if it takes a way that is not recorded.

    Bad input is such a way, as a call that raises leaves no recording. So the caller goes on to
    work it out in full, and raises what a first call would.
    """
    ways: Any = recordings.get(key)
    run, place = ReplayState(inputs), 0
    while ways and place < len(ways[0].steps):
        step = ways[0].steps[place]
        if type(step) is Read:
            outcome = step.found(run)
            ways = [way for way in ways if way.steps[place].outcome == outcome]
        else:
            step(run)
        place += 1
    if not ways:
        return MISSED
    for message, category in ways[0].warnings:
        warn_caller(message, category)
    return filled(ways[0].result, run)
