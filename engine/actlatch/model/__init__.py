"""Frozen data classes, reasons, errors and the adapter protocol. Private."""
