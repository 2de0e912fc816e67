"""Outgoing gRPC calls: channels, deadlines, fan-out and failures."""
