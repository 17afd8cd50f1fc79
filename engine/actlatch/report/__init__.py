"""The report: one HTML page about a store, which loads nothing and holds no payload or result."""
