"""The browser adapter."""
