"""Probes, metrics and the dashboard."""
