"""Learning at home: a peer ranks from all that it may see, weighed on its own users.

A *signal* gives each item a score for a history. Signals come from four *sources*: the peer's own
users (`own_users`), item text (`text`), the network's model (`network`) and the network's pair
counts (`pairs`). `candidates` lets each signal propose its best items, `blend` orders them, and
`weighing` fits the blend on items that are hidden from the peer's own users' histories.
"""
