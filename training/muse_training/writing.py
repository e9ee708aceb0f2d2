"""Writing a table piece by piece, as Parquet or CSV."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from muse_jobs.files import written_aside
from muse_jobs.tables.reading import require_suffix

_FORMULA_START = r"^([=+\-@\t\r])"


def require_writable(path: Path) -> None:
    require_suffix(path, (".parquet", ".csv"))


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """The file appears only once the block has ended well."""
    with written_aside(path) as draft, ExitStack() as stack:
        file = stack.enter_context(draft.open("wb"))
        parquet = None

        def write_csv(piece: pl.DataFrame) -> None:
            # A leading apostrophe keeps a spreadsheet from running the cell as a formula.
            safe = piece.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'$1"))
            file.write(safe.write_csv(include_header=file.tell() == 0).encode())

        def write_parquet(piece: pl.DataFrame) -> None:
            nonlocal parquet
            rows = piece.to_arrow()
            parquet = parquet or stack.enter_context(pq.ParquetWriter(file, rows.schema))
            parquet.write_table(rows)

        yield write_csv if path.suffix.lower() == ".csv" else write_parquet
