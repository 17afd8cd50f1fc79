"""The engine, the steps of a run and their drivers. Private."""
