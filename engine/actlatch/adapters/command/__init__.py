"""The command adapter."""
