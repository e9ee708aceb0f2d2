"""Putting a typed query to a recommender."""

from muse_jobs.index.query import QueryFilter
from muse_jobs.queries.reader import Asked
from muse_jobs.schema.table import Table


def read(board, text, seeker=None, **filters):
    (reading,) = board.reader.read([Asked(text, seeker or {}, QueryFilter(**filters))])
    if isinstance(reading, Exception):
        raise reading
    return reading


def matches(board, text, seeker=None, folds=True, top=20, **filters):
    row, own, keywords, _ = read(board, text, seeker, **filters)
    queries = board.encode(Table.from_rows([row]), [None], None, [own], [keywords])
    return board.rank(queries, top, folds)[0]


def found(*arguments, **options):
    return [each.decode() for each in matches(*arguments, **options).ad_ids]
