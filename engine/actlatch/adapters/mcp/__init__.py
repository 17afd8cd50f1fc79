"""The options of an MCP tool. Its calls are made by `gateway`."""
