"""`queen-dev demo`: the whole system under a scripted load."""
