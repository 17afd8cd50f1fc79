"""The console and its API. It needs the extra `console`."""
