"""The AMP commands on the master's socket."""
