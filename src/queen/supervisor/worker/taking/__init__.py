"""Getting a job, and deciding when it may begin."""
