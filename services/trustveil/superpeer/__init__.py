"""The super-peer service, which mediates one group and stores nothing about users."""
