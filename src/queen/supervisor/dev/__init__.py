"""The development broker and the demo. Not for production."""
