"""The Matrix adapter: chat rooms, through the client-server API of a homeserver."""
