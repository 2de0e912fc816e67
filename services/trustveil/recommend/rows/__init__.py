"""The formulas of the row engines, `trust` and `neighbours`, which work on disguised rows."""
