"""The PreToolUse hook, which judges an agent's tool calls."""
