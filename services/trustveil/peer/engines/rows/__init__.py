"""What the row engines, `trust` and `neighbours`, share on a peer."""
