"""The peer service, which keeps its users' true ratings and events."""
