"""Operators' commands and queries. It needs no adapter, and creates no store."""
