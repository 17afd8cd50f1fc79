"""Requests from a CSV, JSON Lines or JSON file, checked whole before any is handed out."""

from actlatch.request_files.reading import read_requests

__all__ = ["read_requests"]
