"""The small messages between a peer and its client, which need no NumPy."""

from dataclasses import asdict, fields

from trustveil.common.interaction import Imported, Interaction
from trustveil.common.list_options import DEFAULT_COUNT, ListOptions, item_list
from trustveil.recommend.provenance import GroupAnswer, Provenance
from trustveil.wire.v1 import peer_pb2 as pb

_COUNTS = [field.name for field in fields(Imported) if field.compare]


def pack_provenance(provenance: Provenance) -> pb.Provenance:
    groups = [pb.GroupAnswer(**asdict(group)) for group in provenance.groups]
    return pb.Provenance(missing=provenance.missing, notes=provenance.notes, groups=groups)


def unpack_provenance(message: pb.Provenance) -> Provenance:
    groups = (GroupAnswer(g.group, g.superpeer, g.neighbours, g.similarity) for g in message.groups)
    return Provenance(tuple(message.missing), tuple(message.notes), tuple(groups))


def pack_options(options: ListOptions) -> pb.RecommendRequest:
    """A request that still lacks its user or basket."""
    request = pb.RecommendRequest(
        count=options.count, engine=options.engine, reasons=options.reasons, offset=options.offset
    )
    for attribute, value in options.where:
        request.filter.where.add(attribute=attribute, value=value)
    request.filter.exclude.extend(options.exclude)
    return request


def unpack_options(request: pb.RecommendRequest | pb.RecommendAllRequest) -> ListOptions:
    return ListOptions(
        request.count or DEFAULT_COUNT,
        request.engine,
        getattr(request, "reasons", 0),
        tuple((condition.attribute, condition.value) for condition in request.filter.where),
        item_list(request.filter.exclude),
        request.offset,
    )


def pack_record(record: Interaction) -> pb.Interaction:
    return pb.Interaction(
        user=record.user,
        item=record.item,
        rating=None if record.rating is None else float(record.rating),
        kind=record.kind,
        count=float(record.count),
        time=record.seconds,
        private=bool(record.private),
    )


def unpack_record(message: pb.Interaction) -> Interaction:
    given = {field.name: value for field, value in message.ListFields()}
    return Interaction(given.pop("user", ""), given.pop("item", ""), **given)


def pack_imported(imported: Imported) -> pb.ImportResponse:
    return pb.ImportResponse(**{name: getattr(imported, name) for name in _COUNTS})


def unpack_imported(*answers: pb.ImportResponse) -> Imported:
    """The totals over several peers."""
    totals = (sum(getattr(answer, name) for answer in answers) for name in _COUNTS)
    return Imported(*totals)  # type: ignore[arg-type]
