"""Telling people of each hold and unknown. Start with `announcer.py`."""
