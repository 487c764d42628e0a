"""Why more workers may not help: the cores, something that the jobs share, or the broker itself."""
