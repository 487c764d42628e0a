"""What becomes of a job after a try, and of its lease."""
