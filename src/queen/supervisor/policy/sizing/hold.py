"""The highest recent level, which is what a queue may shrink to."""

from collections import deque

from attrs import define, field


@define
class Hold:
    _level: int = 0
    # Earlier levels with the time each one ended, highest first.
    _past: deque[tuple[int, float]] = field(factory=deque)

    def peak(self, level: int, seconds: float, now: float) -> int:
        """Record the present level, and return the highest of the last `seconds`."""
        past = self._past
        if level < self._level:
            past.append((self._level, now))
        self._level = level
        while past and past[-1][0] <= level:
            past.pop()
        while past and past[0][1] <= now - seconds:
            past.popleft()
        return past[0][0] if past else level
