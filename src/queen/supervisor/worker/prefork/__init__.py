"""Importing the application once, and forking workers from it."""
