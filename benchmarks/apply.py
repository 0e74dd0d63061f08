"""apply, beside reading the table out, projecting with NumPy and copying the scores back in binary."""

from functools import partial

import numpy as np

import madpca
from benchmarks.exports import FAST_READERS, Reader
from benchmarks.harness import SHAPES, Bench, K, label, names, ratio

_COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_TRAILER = b"\xff\xff"
_SCORE = [("length", ">i4"), ("value", ">f8")]
_ROW = np.dtype([("fields", ">i2"), ("length", ">i4"), ("id", ">i4"), ("scores", _SCORE, K)])
_BYTES_PER_WRITE = 2**17


def _out_and_back(bench: Bench, read: Reader, model: madpca.Model, table: str, rows: int) -> None:
    x = read(bench, table, ["id", *names(model.n_features_in_)], rows)
    packed = np.empty(rows, _ROW)
    packed["fields"], packed["length"], packed["id"] = 1 + K, 4, x[:, 0]
    packed["scores"]["length"] = 8
    packed["scores"]["value"] = x[:, 1:] @ model.components_.T - model.components_ @ model.mean_
    data = memoryview(packed.view(np.uint8))
    with bench.connection.transaction():
        columns = ", ".join(f"pc{c} float8" for c in range(1, K + 1))
        bench.sql(f"DROP TABLE IF EXISTS scores; CREATE TABLE scores (id int, {columns})")
        with bench.connection.cursor().copy("COPY scores FROM STDIN (FORMAT binary)") as copy:
            copy.write(_COPY_HEADER)
            for start in range(0, len(data), _BYTES_PER_WRITE):
                copy.write(data[start : start + _BYTES_PER_WRITE])
            copy.write(_COPY_TRAILER)


def run(bench: Bench) -> None:
    for rows, width in SHAPES:
        table = bench.table(rows, width)
        model = bench.db.fit("m", table, n_components=K, replace=True, method="client")
        exports = {
            f"{name} + NumPy + COPY": partial(_out_and_back, bench, read, model, table, rows)
            for name, read in FAST_READERS.items()
        }
        apply = partial(model.apply, table, "scores", replace=True)
        contenders = {"apply": apply, "apply with diagnostics": partial(apply, diagnostics=True)}
        seconds = bench.compare(f"apply, {label(rows, width)}", contenders | exports)
        ratio(
            "apply's speed over the fastest export",
            min(map(seconds.__getitem__, exports)) / seconds["apply"],
            "at least 1.5",
        )
        ratio("time with diagnostics", seconds["apply with diagnostics"] / seconds["apply"], "at most 2")
