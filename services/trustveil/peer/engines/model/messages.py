"""Queries and models as messages. What arrives is checked without looking at any user."""

from collections.abc import Sequence
from typing import TypeAlias, cast

import numpy as np

from trustveil.arrays.rows import Ints, Rows, Scale
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.recommend.model.queries import MAX_FACTORS, ItemQuery, Statistic
from trustveil.recommend.model.totals import Estimate, Totals
from trustveil.wire.arrays import bounded, pack, pack_rows, unpack, unpack_indices, unpack_rows
from trustveil.wire.sums import PART_SIZE
from trustveil.wire.v1 import model_pb2 as pb

TRAINING_ID_BYTES = 16
_MOST_NEIGHBOURS = 1000
_LARGEST_NEIGHBOUR_WEIGHT = 1e6
Version: TypeAlias = tuple[int, bytes]
"""Newer models have greater versions."""


def pack_query(query: ItemQuery) -> pb.SumQuery:
    return pb.SumQuery(
        statistic=cast("pb.Statistic.ValueType", query.statistic),
        expected=pack(query.expected, np.float32),
        weights=pack(query.weights, np.float32),
        basis=pack(query.basis, np.float32),
    )


def unpack_query(message: pb.SumQuery) -> ItemQuery:
    if message.statistic not in map(int, Statistic):
        raise InvalidInput(f"statistic {message.statistic} is unknown here; upgrade Trustveil")
    weights = unpack(message.weights, np.float32)
    expected = unpack(message.expected, np.float32, weights.shape)
    basis = unpack(message.basis, np.float32, (None, None))
    query = ItemQuery(Statistic(message.statistic), expected, weights, basis)
    if not len(query.items):
        raise InvalidInput("a query must ask about at least one item")
    if basis.shape != (0, 0) and not (basis.size and len(basis) == len(query.items)):
        raise InvalidInput("a query's basis must have one row for each item it asks about")
    if query.size > PART_SIZE or basis.shape[1] > MAX_FACTORS:
        raise LimitExceeded(f"a sum holds at most {PART_SIZE:,} numbers and {MAX_FACTORS} factors")
    return query


def counts_pairs(terms: pb.TrainingTerms) -> bool:
    return terms.HasField("pair_items")


def keys_of(terms: pb.TrainingTerms) -> dict[str, bytes]:
    return {each.name: each.agreement_key for each in terms.participants}


def unpack_pair_items(terms: pb.TrainingTerms, item_count: int) -> Ints:
    items = unpack_indices(terms.pair_items, item_count)
    if len(items) < 2 or np.any(items[1:] <= items[:-1]):
        raise InvalidInput("pair counts need two or more items, in ascending order")
    return items


def pack_model(totals: Totals, trainings: Sequence[bytes], scale: Scale) -> pb.Model:
    return pb.Model(
        trainings=trainings,
        item_count=totals.item_count,
        users=totals.users,
        raters=totals.raters,
        mean=totals.mean,
        popularity=_pack_estimate(totals.popularity),
        effects=_pack_estimate(totals.effects),
        preference_factors=_pack_estimate(totals.preference_factors),
        residual_factors=_pack_estimate(totals.residual_factors),
        neighbours=pack_rows(totals.neighbours),
        lowest_rating=scale.low,
        highest_rating=scale.high,
    )


def unpack_totals(model: pb.Model, item_count: int, scale: Scale) -> Totals:
    """The model's totals over a catalogue that may have more items and a wider scale by now."""
    nothing = Totals.nothing(item_count)
    if not model.trainings:
        return nothing
    if not fits(model, item_count, scale):
        raise InvalidInput("the model has items or ratings that are not in this peer's catalogue")
    raters = model.raters if model.HasField("raters") else model.users
    if not (0 < model.users < 1e12 and 0 <= raters < 1e12 and abs(model.mean) <= 0.5):
        raise InvalidInput("the model's number of users or mean rating is out of range")
    return Totals(
        model.users,
        raters,
        model.mean,
        _unpack_estimate(model.popularity, item_count, 1),
        _unpack_estimate(model.effects, item_count, 1) if raters else nothing.effects,
        _unpack_estimate(model.preference_factors, item_count, None),
        _unpack_estimate(model.residual_factors, item_count, None)
        if raters
        else nothing.residual_factors,
        _unpack_neighbours(model, item_count),
    ).rescaled(Scale(model.lowest_rating, model.highest_rating), scale)


def fits(model: pb.Model, item_count: int, scale: Scale) -> bool:
    within_scale = scale.low <= model.lowest_rating < model.highest_rating <= scale.high
    return within_scale and model.item_count <= item_count


def version_of(model: pb.Model) -> Version:
    return len(model.trainings), model.trainings[-1] if model.trainings else b""


def pack_version(version: Version) -> pb.ModelVersion:
    return pb.ModelVersion(trainings=version[0], last_training=version[1])


def unpack_version(message: pb.ModelVersion) -> Version:
    return message.trainings, message.last_training


def _unpack_neighbours(model: pb.Model, item_count: int) -> Rows:
    if not model.HasField("neighbours"):
        return Rows.empty(item_count, item_count)
    rows = unpack_rows(model.neighbours, model.item_count)
    bounded(rows.values, 0, _LARGEST_NEIGHBOUR_WEIGHT)
    if (
        len(rows) != model.item_count
        or len(np.union1d(rows.items, rows.row_of_cell)) > _MOST_NEIGHBOURS
    ):
        raise InvalidInput(
            f"a model's neighbours need a row for each item, and name at most {_MOST_NEIGHBOURS:,}"
        )
    return Rows.stack([rows, Rows.empty(item_count - len(rows), item_count)])


def _pack_estimate(estimate: Estimate) -> pb.ItemEstimate:
    known = estimate.known
    return pb.ItemEstimate(
        items=pack(known, np.int32),
        values=pack(estimate.values[known], np.float32),
        precision=pack(estimate.precision[known], np.float32),
    )


def _unpack_estimate(message: pb.ItemEstimate, item_count: int, width: int | None) -> Estimate:
    items = unpack_indices(message.items, item_count)
    values = unpack(message.values, np.float32, (len(items), width))
    precision = unpack(message.precision, np.float32, items.shape)
    if not values.size or values.shape[1] > MAX_FACTORS or precision.min() <= 0:
        raise InvalidInput(f"an estimate needs 1 to {MAX_FACTORS} columns and positive precisions")
    return Estimate.at(items, values, precision, item_count)
