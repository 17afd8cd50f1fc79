"""What stands between an agent and its tools. Private."""
