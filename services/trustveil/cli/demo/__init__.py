"""The demo. Every figure in it comes from the running services."""
