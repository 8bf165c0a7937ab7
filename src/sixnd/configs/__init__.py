"""Readers of the configs and launch scripts that people train with."""
