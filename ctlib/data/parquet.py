"""Parquet files with a column of image files, as the Hugging Face Hub stores them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ctlib.data.source import Encoded, damaged, file_stamp
from ctlib.errors import UserError, missing_extra
from ctlib.files import atomic_write, cache_subfolder

IMAGE_COLUMNS = ("image", "img")
LABEL_COLUMNS = ("label", "labels", "fine_label", "cls")
BATCH_ROWS = 64


class Parquet(Encoded):
    """Parquet is read in whole groups of rows, so the images are copied once into the cache."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        try:
            import pyarrow  # noqa: F401
        except ImportError:
            raise missing_extra("a Parquet file", "pyarrow") from None
        self.path, self.files, self._stamp = path, files, file_stamp(files)
        counts, self._columns, labels = [], [], []
        for file in files:
            with _reading(file) as table:
                schema = table.schema_arrow
                counts.append(table.metadata.num_rows)
                self._columns.append(_image_column(schema, file))
                label = next((name for name in LABEL_COLUMNS if name in schema.names), None)
                labels.append(table.read([label])[label].to_numpy() if label else np.array([None]))
        self._starts = np.cumsum([0, *counts])
        if not len(self):
            raise UserError(f"{path} holds no images: give a Parquet file that has rows")
        # The Hub marks the labels that it withholds with -1.
        if (numbers := np.concatenate(labels)).dtype.kind in "iu" and numbers.min() >= 0:
            self.labels = numbers.astype(np.int64)
            with suppress(LookupError, TypeError, ValueError):
                features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
                self.classes = tuple(features[label]["names"])
        self._copy = cache_subfolder("images") / f"{self._stamp}.arrow"
        try:
            _mapped(self._copy)
        except (OSError, ValueError):  # it is missing or damaged
            self._unpack()

    def __len__(self) -> int:
        return int(self._starts[-1])

    def content(self, index: int) -> bytes:
        return _mapped(self._copy)[index].as_py()

    def name_of(self, index: int) -> str:
        file = np.searchsorted(self._starts, index, side="right") - 1
        return f"row {index - self._starts[file]} of {self.files[file]}"

    def _unpack(self) -> None:
        import pyarrow as pa

        schema, done = pa.schema({"bytes": pa.large_binary()}), 0
        bar = tqdm(total=len(self), desc="unpacking", unit="image", delay=3, leave=False)
        with bar, atomic_write(self._copy) as out, pa.ipc.new_file(out, schema) as writer:
            for contents in self._contents():
                if contents.null_count:
                    row = self.name_of(done + contents.to_pylist().index(None))
                    raise UserError(f"{row} holds no image's bytes: give the folder of the images")
                writer.write_batch(pa.record_batch([contents.cast(pa.large_binary())], schema))
                done += len(contents)
                bar.update(len(contents))

    def _contents(self) -> Iterator[Any]:
        for file, column in zip(self.files, self._columns, strict=True):
            with _reading(file) as table:
                for batch in table.iter_batches(BATCH_ROWS, columns=[column], use_threads=False):
                    images = batch.column(0)
                    yield images.flatten()[0] if images.type.num_fields else images


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as table:
            yield table
    except (ArrowException, OSError) as error:
        raise damaged(path, " ".join(str(error).split())) from error


def _image_column(schema: Any, path: Path) -> str:
    """A column of bytes, or the ``bytes`` of a column of structs."""
    found = {}
    for column in schema:
        for leaf in column.flatten():
            if "binary" in str(leaf.type) and leaf.name in (column.name, f"{column.name}.bytes"):
                found[column.name] = leaf.name
    if len(found) == 1:
        return next(iter(found.values()))
    if usual := [found[name] for name in IMAGE_COLUMNS if name in found]:
        return usual[0]
    raise UserError(
        f"{path} has the columns {', '.join(schema.names[:12])}: "
        "save the bytes of the image files in a column named image"
    )


@lru_cache(maxsize=16)
def _mapped(path: Path) -> Any:
    import pyarrow as pa

    return pa.ipc.open_file(pa.memory_map(str(path))).read_all().column(0)
