"""The master's side of the Queen broker's HTTP API."""
