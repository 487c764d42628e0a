"""The type of the reactor that the edges are given."""

from typing import Any

# Twisted's reactors implement a dozen interfaces, and have no one type that says so.
Reactor = Any

# Work on thousands of things gives the reactor a turn this often.
SLICE_SECONDS = 0.004
