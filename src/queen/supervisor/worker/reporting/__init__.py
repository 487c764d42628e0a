"""What the master is told."""
