"""Jobs that failed for good: counting them, listing them, and running them again."""
