"""The HTTP service: JSON in front of a member's peers, through the ordinary client."""
