"""Checking a payload against a JSON Schema."""
