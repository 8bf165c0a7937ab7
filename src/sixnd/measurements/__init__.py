"""Readers of training logs and cluster diagnostics. They know nothing of plans."""
