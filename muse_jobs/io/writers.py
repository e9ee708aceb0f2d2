"""Writing a table chunk by chunk, as Parquet or CSV."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from muse_jobs.errors import InvalidInputError
from muse_jobs.io.files import written_aside

# A spreadsheet that expects semicolons or tabs ignores our quotes, and starts a cell after one of
# those or after a line break.
_FORMULA_START = r"""(^|[;\t\r\n])([ "']*[=+\-@])"""
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"


def require_writable(path: Path, *inputs: Path | None) -> None:
    if not path.name.lower().endswith((".parquet", ".csv")):
        raise InvalidInputError(f"{path}: a table's name must end in .parquet or .csv")
    if path.is_dir():
        raise InvalidInputError(f"{path}: --out must be a file, and this is a folder")
    if any(path.resolve() == each.resolve() for each in inputs if each):
        raise InvalidInputError(f"{path}: --out would overwrite a file that this command reads")


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """The file appears only once the block has ended well."""
    with written_aside(path) as draft, ExitStack() as stack:
        file = stack.enter_context(draft.open("wb"))
        parquet = None

        def write_csv(chunk: pl.DataFrame) -> None:
            file.write(_as_cells(chunk).write_csv(include_header=file.tell() == 0).encode())

        def write_parquet(chunk: pl.DataFrame) -> None:
            import pyarrow.parquet as pq  # It is slow to import.

            nonlocal parquet
            rows = chunk.to_arrow()
            parquet = parquet or stack.enter_context(pq.ParquetWriter(file, rows.schema))
            parquet.write_table(rows)

        yield write_csv if path.suffix.lower() == ".csv" else write_parquet


def _as_cells(chunk: pl.DataFrame) -> pl.DataFrame:
    """Lists become text, and an apostrophe keeps a spreadsheet from running text as a formula."""
    flat = chunk.with_columns(
        pl.selectors.list().cast(pl.List(pl.String)).list.join("|"),
        pl.col(pl.Categorical, pl.Enum).cast(pl.String),
    )
    text = pl.col(pl.String)
    defused = text.str.replace_all(_FORMULA_START, "$1'$2").str.replace(r"^[\t\r]", "'$0")
    return flat.with_columns(
        pl.when(text.str.contains(_NEGATIVE_NUMBER)).then(text).otherwise(defused)
    )
