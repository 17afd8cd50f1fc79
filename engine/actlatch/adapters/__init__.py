"""The outside world. Private."""
