"""Seven days of load, incidents and deploys, in SQLite in the state directory."""
