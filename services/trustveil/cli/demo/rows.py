"""The demo's chapters on disguised rows, which show a user's true ratings."""

from trustveil.cli.demo.printing import (
    SHOWN,
    heading,
    narrate,
    show_best,
    show_table,
    show_traffic,
    train,
)
from trustveil.client.client import Client
from trustveil.errors import NotReady
from trustveil.transport.requests import traced


def show_row_engines(client: Client) -> None:
    user = _show_disguise(client)
    _show_handshake(client, user)
    _show_aggregation(client, user)


def _show_disguise(client: Client) -> str:
    for user in client.users():
        if cells := list(client.sharing.disclosed(user)):
            break
    else:
        notes = "; ".join(client.sharing.disclosed().provenance.notes)
        raise NotReady(f"no user has a disguised row to show: {notes or 'import some ratings'}")
    held = client.user(user)
    true = {rating.item: rating.rating for rating in held.ratings}
    real = [cell for cell in cells if cell["item"] in true]
    decoys = [cell for cell in cells if cell["item"] not in true]
    heading(
        "Disguise: the opt-in row engines",
        f"The true ratings of {user} stay on {held.peer}. Peers that were granted rows see "
        f"{len(cells)} noisy z-scores under a pseudonym, and are not told which {len(decoys)} are "
        "decoys. Each cell is drawn once, so asking again gains nothing.",
    )
    rows = [
        {
            "item": cell["title"] or cell["item"],
            "true rating": f"{true[cell['item']]:g}" if cell["item"] in true else "none: a decoy",
            "what others see": round(cell["value"], 2),
        }
        for cell in real[:SHOWN] + decoys[:2]
    ]
    show_table(rows)
    return user


def _show_handshake(client: Client, user: str) -> None:
    heading(
        "Trust handshake",
        "Each two peers split the catalogue, swap the halves of their disguised rows that they "
        "will not work on, and add their sub-results. Both get the same trust.",
    )
    with traced() as request:
        training = train(client, "trust")
    show_table([{"peer": peer, **figures} for peer, figures in training.figures.items()])
    show_traffic(client, request, "Handshake")
    show_best(client, user, "trust")


def _show_aggregation(client: Client, user: str) -> None:
    heading(
        "Local and global aggregation",
        "Each group elects a super-peer for this request, which forms a local recommendation from "
        f"the group's nearest neighbours of {user}.",
    )
    train(client, "neighbours")
    with traced() as request:
        groups = client.recommend(user, SHOWN, "neighbours").provenance.groups
    show_table([vars(group) for group in groups])
    show_traffic(client, request, "")
    narrate("The asking peer weights the local recommendations into the global one.")
    show_best(client, user, "neighbours")
