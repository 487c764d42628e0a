"""The rhythm that the policy, the master and the simulator share."""

# Just over a quarter of a second, so that a depth read on every tick stays within the limit for one queue.
TICK = 0.26
# A queue that has just grown is left out of the watch this long; meanwhile reports and reads follow it.
WATCH_REST_SECONDS = 1
