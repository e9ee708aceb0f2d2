"""Queries and candidates as they travel between gateway and shard."""

from typing import Any

import numpy as np

from muse_jobs.features.bags import NO_TERMS, Terms
from muse_jobs.features.dense import DENSE
from muse_jobs.index.fingerprints import FINGERPRINT
from muse_jobs.index.keywords import Keywords
from muse_jobs.index.query import CANDIDATES, QUERY_BAGS, Query, QueryFilter
from muse_jobs.internal import shard_pb2
from muse_jobs.model.signature import RERANKERS
from muse_jobs.ranking.merge import Candidates
from muse_jobs.v1.recommendation_pb2 import Filter

_NO_FILTER = QueryFilter()
_MAX_MESSAGE_BYTES = 128 << 20

MESSAGE_LIMITS = [
    ("grpc.max_send_message_length", _MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
]
"""Room for a full batch with the longest ids and filters."""


def pack_query(query: Query, **address: Any) -> shard_pb2.Query:
    """`address` holds the fields that say where and how to search."""
    packed = shard_pb2.Query(
        **address,
        vector=query.vector.tobytes(),
        reranker_embeddings=query.reranker_embeddings.tobytes(),
        dense=query.dense.tobytes(),
        filter=None if query.filters == _NO_FILTER else Filter(**vars(query.filters)),
        at=query.at,
        far_regions=query.far_regions,
        cap=query.cap,
        caps_copies=query.caps_copies,
        keywords=query.keywords.model_dump_json() if query.keywords else None,
        licences=query.licences,
    )
    for name in QUERY_BAGS:
        ids, weights = getattr(query, name)
        if len(ids):
            terms = getattr(packed, name)
            terms.ids, terms.weights = ids.tobytes(), weights.tobytes()
    return packed


def unpack_query(packed: shard_pb2.Query) -> Query:
    filters = {
        field.name: value if isinstance(value, float | bool | str) else tuple(value)
        for field, value in packed.filter.ListFields()
    }
    return Query(
        vector=np.frombuffer(packed.vector, np.float32),
        reranker_embeddings=np.frombuffer(packed.reranker_embeddings, np.float32).reshape(
            len(RERANKERS), -1
        ),
        dense=np.frombuffer(packed.dense, DENSE)[0],
        **{name: _terms(getattr(packed, name)) for name in QUERY_BAGS},
        filters=QueryFilter(**filters),  # type: ignore[arg-type]
        at=packed.at if packed.HasField("at") else None,
        far_regions=tuple(packed.far_regions),
        cap=packed.cap,
        depth=packed.depth or CANDIDATES,
        caps_copies=packed.caps_copies,
        keywords=Keywords.model_validate_json(packed.keywords) if packed.keywords else None,
        licences=tuple(packed.licences),
        clicked_ad_ids=(),
    )


def pack_candidates(candidates: Candidates, *, stale: bool) -> shard_pb2.Candidates:
    return shard_pb2.Candidates(
        ad_ids=candidates.ad_ids.tobytes(),
        id_bytes=candidates.ad_ids.itemsize,
        first_scores=candidates.first_scores.tobytes(),
        final_scores=candidates.final_scores.tobytes(),
        employers=candidates.employers.tobytes(),
        stale=stale,
        fingerprints=candidates.fingerprints.tobytes()
        if candidates.fingerprints["job"].any()
        else b"",
    )


def unpack_candidates(packed: shard_pb2.Candidates) -> Candidates:
    return Candidates(
        np.frombuffer(packed.ad_ids, f"S{packed.id_bytes}"),
        np.frombuffer(packed.first_scores, np.float32),
        np.frombuffer(packed.final_scores, np.float32),
        np.frombuffer(packed.employers, np.uint64),
        np.frombuffer(packed.fingerprints or bytes(2 * len(packed.employers)), FINGERPRINT),
    )


def _terms(packed: shard_pb2.Terms) -> Terms:
    if not packed.ids:
        return NO_TERMS
    return Terms(np.frombuffer(packed.ids, np.int32), np.frombuffer(packed.weights, np.float32))
