"""Replays a trace of jobs through the policy that the master runs."""
