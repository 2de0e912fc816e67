"""A peer's part in the masked sums, and the model and pair counts that come of them.

Every peer answers rounds (`admission`, `contributor`, `shares`, `budget`, `pair_events`) and keeps
the results (`store`, `pair_store`, `versions`). A trainer also runs them (`trainer`, `enlisting`,
`rounds`, `journal`, `schedule`). `sums` puts these together.
"""

from trustveil.peer.engines.model.sums import NetworkSums

__all__ = ["NetworkSums"]
