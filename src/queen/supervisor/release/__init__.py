"""Verifying and installing a self-contained release."""
