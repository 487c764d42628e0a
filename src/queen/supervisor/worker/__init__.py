"""queen-worker: runs one Python function on the jobs of a queue."""
