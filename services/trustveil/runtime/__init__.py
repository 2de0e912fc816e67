"""What every service runs on: its node, the guarded gRPC server and telemetry."""
