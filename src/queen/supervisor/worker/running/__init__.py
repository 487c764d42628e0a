"""Calling the application, within the job's time."""
