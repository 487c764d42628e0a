"""Who runs and who leaves: starts, drains, exits, the restart circuit and health."""
