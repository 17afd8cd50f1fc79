"""The SMTP adapter."""
