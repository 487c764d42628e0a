"""The private state directory and the files in it. Nothing here imports Twisted."""
