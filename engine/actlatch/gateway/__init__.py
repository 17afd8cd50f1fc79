"""The MCP gateway: a server to the host, a client to the real server, and the engine between."""
