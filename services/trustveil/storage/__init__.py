"""Durable state: databases, records and blobs that are atomic, versioned and checksummed."""
