"""Starting, reaping and signalling real processes."""
