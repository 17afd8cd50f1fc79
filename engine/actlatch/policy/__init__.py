"""The policy and its file. Private."""
