"""How many workers each crew should have: demand, then target, then desired, then size."""
