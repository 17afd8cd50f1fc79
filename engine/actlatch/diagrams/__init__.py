"""Diagrams, all drawn from the lifecycle table."""
