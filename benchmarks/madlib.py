"""pca_train and pca_project, beside real MADlib where the database has it in the schema `madlib`."""

from benchmarks.harness import SCHEMA, Bench, K, Work, label, ratio

SHAPES = [(200_000, 10), (100_000, 30), (50_000, 100)]


def _undone(bench: Bench, statements: str) -> Work:
    """Neither implementation overwrites its outputs, so each run is rolled back."""
    return lambda: bench.sql(f"BEGIN; {statements}; ROLLBACK")


def compare_shape(bench: Bench, rows: int, width: int) -> None:
    table = bench.table(rows, width)
    has_madlib = bench.sql("SELECT to_regprocedure('madlib.array_dot(anyarray, anyarray)') IS NOT NULL")[0][0]

    train = f"pca_train('{table}', 'new_pc', 'id', {K})"
    fit = f"SELECT {SCHEMA}.fit('m', '{table}', n_components => {K}, replace => true)"
    ours = f"SELECT {SCHEMA}.{train}"
    contenders = {"fit": _undone(bench, fit), bench.methods[-1]: _undone(bench, ours)}
    if {"blocks", "numpy"} <= set(bench.methods):
        # Without this function, the installation uses NumPy for neither the moments nor the solver.
        contenders["blocks"] = _undone(bench, f"DROP FUNCTION {SCHEMA}._numpy_solve; {ours}")
    if has_madlib:
        contenders["MADlib"] = _undone(bench, f"SELECT madlib.{train}")
    seconds = bench.compare(f"pca_train, {label(rows, width)}", contenders)
    ratio("pca_train's time over fit", seconds[bench.methods[-1]] / seconds["fit"])
    for method, what, target in [("numpy", "numpy", 100), ("blocks", "only cube", 10)]:
        if has_madlib and method in seconds:
            ratio(f"speed over MADlib with {what}", seconds["MADlib"] / seconds[method], f"at least {target}")

    bench.sql(
        f"DROP TABLE IF EXISTS pc, pc_mean; SELECT {SCHEMA}.pca_train('{table}', 'pc', 'id', {K}); {fit}"
    )
    project = f"pca_project('{table}', 'pc', 'new_scores', 'id')"
    contenders = {
        "apply": _undone(bench, f"SELECT {SCHEMA}.apply('m', '{table}', 'new_scores', layout => 'array')"),
        "madpca": _undone(bench, f"SELECT {SCHEMA}.{project}"),
    }
    if has_madlib:
        contenders["MADlib"] = _undone(bench, f"SELECT madlib.{project}")
    seconds = bench.compare(f"pca_project, {label(rows, width)}", contenders)
    ratio("pca_project's time over apply", seconds["madpca"] / seconds["apply"])
    if has_madlib:
        ratio("speed over MADlib", seconds["MADlib"] / seconds["madpca"], "at least 5")


def run(bench: Bench) -> None:
    for rows, width in SHAPES:
        compare_shape(bench, rows, width)
