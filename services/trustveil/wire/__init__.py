"""The gRPC messages, and the codecs between them and typed values."""
