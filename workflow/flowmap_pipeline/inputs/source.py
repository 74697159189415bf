"""What every reader returns: an opened input whose matrices are read only when asked for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from gzip import open as open_gzip
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from flowmap_pipeline.errors import InputError

BLOCK_VALUES = 2**23
MOST_CELLS = 2_000_000
# No real array of this size shrinks by this factor: gzip's limit is about 1,000.
LARGE_BYTES, MOST_COMPRESSION = 2**28, 5000


@dataclass
class Source:
    """One sample's input.

    A layer's loader returns a sparse matrix or a dense array that may still be on disk, with
    genes along the rows if `genes_first`. `barcodes` may be bytes, since a raw matrix has
    millions and few are kept. `called` marks the barcodes that the tool took for cells, `libraries`
    numbers each barcode's library, and `other_ids` is a second spelling that a table may use.
    """

    format: str
    barcodes: np.ndarray
    var: pd.DataFrame
    layers: Mapping[str, Callable[[], Any]]
    genes_first: bool = False
    obs: pd.DataFrame | None = None
    obsm: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    palettes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    called: np.ndarray | None = None
    libraries: np.ndarray | None = None
    other_ids: np.ndarray | None = None
    is_plate: bool = False

    def coordinates(self, name: str) -> np.ndarray:
        """An entry of obsm, with a row for each barcode."""
        stored = self.obsm[name]()
        values = np.asarray(stored.toarray() if sparse.issparse(stored) else stored, dtype=float)
        return values.reshape(len(self.barcodes), -1)

    def counts(self, name: str) -> sparse.csr_matrix:
        """A layer as canonical float32 CSR, cells by genes."""
        stored = self._load(name)
        matrix = stored if sparse.issparse(stored) else _sparsify(stored)
        matrix = sparse.csr_matrix(matrix.T if self.genes_first else matrix, dtype=np.float32)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    def dense(self, name: str) -> np.ndarray:
        """A layer as a float32 array, cells by genes."""
        stored = self._load(name)
        values = stored.astype(np.float32).toarray() if sparse.issparse(stored) else stored[...]
        return np.ascontiguousarray(values.T if self.genes_first else values, dtype=np.float32)

    def _load(self, name: str) -> Any:
        stored = self.layers[name]()
        shape = tuple(stored.shape)[:: -1 if self.genes_first else 1]
        if shape != (len(self.barcodes), len(self.var)):
            raise InputError(
                f"the {name} matrix is {' x '.join(map(str, shape))} (cells x genes), but "
                f"{len(self.barcodes)} barcodes and {len(self.var)} genes are listed. "
                "Use complete files from one run of the tool."
            )
        if not sparse.issparse(stored):
            require_few_cells(len(self.barcodes))
        return held(stored)


def require_few_cells(cells: int) -> None:
    """A dense matrix has to be read in full, however few of its barcodes are cells."""
    if cells > MOST_CELLS:
        raise InputError(
            f"a dense matrix of {cells:,} cells is declared, and the limit is {MOST_CELLS:,}. The "
            "file may be damaged. If it is not, remove the empty droplets or split it."
        )


def held(node: Any) -> Any:
    """`node`, unless it declares an array far larger than its file holds."""
    if isinstance(node, h5py.Group):
        for child in node.values():
            held(child)
    elif isinstance(node, h5py.Dataset) and node.nbytes > LARGE_BYTES:
        stored = node.id.get_storage_size()
        if node.nbytes > MOST_COMPRESSION * stored:
            raise InputError(
                f"{node.name} declares {' x '.join(f'{n:,}' for n in node.shape)} values, but the "
                f"file holds {stored:,} bytes of them. It is damaged or unfinished: write it again."
            )
    return node


def _sparsify(stored: Any) -> sparse.csr_matrix:
    """Convert a dense array in blocks of whole chunks, so that each is decompressed once."""
    n, width = stored.shape
    chunk = (getattr(stored, "chunks", None) or [1])[0]
    step = max(1, BLOCK_VALUES // max(1, width * chunk)) * chunk
    blocks = [sparse.csr_matrix((0, width), dtype=np.float32)]
    for start in range(0, n, step):
        block = stored[start : start + step]
        # Several times faster than SciPy's own conversion, which goes through coordinates.
        filled = np.flatnonzero(block != 0)
        indptr = np.searchsorted(filled, np.arange(len(block) + 1) * width)
        values = block.ravel()[filled].astype(np.float32)
        blocks.append(sparse.csr_matrix((values, filled % width, indptr), shape=block.shape))
    return sparse.vstack(blocks, format="csr")


def text(values: Any) -> np.ndarray:
    """Bytes, strings or numbers as an array of plain strings."""
    items = np.asarray(values).tolist()
    return np.array([v.decode() if isinstance(v, bytes) else str(v) for v in items], dtype=object)


def decoded(values: np.ndarray) -> np.ndarray:
    """A column read from HDF5, with any bytes as strings."""
    return text(values) if values.dtype.kind in "OSU" else values


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open read-only and without a lock, which fails on network and read-only file systems."""
    # It adds the Blosc and Zstandard filters to h5py. Only the environment of import has it.
    import hdf5plugin  # noqa: F401

    if path.suffix.lower() != ".gz":
        with h5py.File(path, "r", locking=False) as file:
            yield file
        return
    # HDF5 seeks to and fro, which a gzip stream can do only by starting again.
    with open_gzip(path) as packed, TemporaryFile() as unpacked:
        copyfileobj(packed, unpacked)
        with h5py.File(unpacked, "r") as file:
            yield file
