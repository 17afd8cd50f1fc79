"""Requests from a CSV or JSON file or a workbook, checked whole before any is handed out."""

from actlatch.request_files.reading import read_requests

__all__ = ["read_requests"]
