"""Measurements held against a plan: `track` and `audit`."""
