"""Sessions that are set up to trip madpca."""

from support import SCHEMA, quoted

SETTINGS = """
    SET extra_float_digits = -15; SET DateStyle = 'German'; SET TimeZone = 'Pacific/Chatham';
    SET standard_conforming_strings = off; SET backslash_quote = off; SET work_mem = '64kB'; SET array_nulls = off;
    SET max_parallel_workers = 0; SET enable_tidscan = off; SET enable_hashagg = off; SET quote_all_identifiers = on;
    SET transform_null_equals = on; SET bytea_output = escape; SET plan_cache_mode = force_generic_plan;
    SET search_path = ''"""


def plant_traps(lab):
    """Better matches than the built-ins, for every function and operator that takes a polymorphic argument."""
    trap = "LANGUAGE plpgsql AS 'BEGIN RAISE ''hijacked''; END'"
    arrays = [
        "float8[]",
        "float4[]",
        "text[]",
        "int[]",
        f"{quoted(SCHEMA)}._fits[]",
        f"{quoted(SCHEMA)}._group_values[]",
    ]
    one = [
        "unnest",
        "array_agg",
        "cardinality",
        "array_ndims",
        "array_send",
        "array_dims",
        "count",
        "min",
        "to_jsonb",
    ]
    signatures = [f"{name}({type_})" for name in one for type_ in [*arrays, "float8", "float4"]]
    signatures += [f"array_length({a}, int)" for a in arrays] + [
        f"array_replace({a}, text, text)" for a in arrays
    ]
    signatures += ["format(text, bigint)", "format(text, int)", "format(text, text)", "jsonb_build_object()"]
    signatures += [
        "jsonb_build_object(text, text)",
        "array_fill(float8, int[])",
        "array_append(float8[], float8)",
    ]
    for signature in signatures:
        lab.run(f"CREATE FUNCTION {signature} RETURNS bool {trap}")
    operands = [(a, a) for a in arrays[:4]] + [("float8", "int"), ("int", "float8"), ("float8", "numeric")]
    for left, right in operands:
        lab.run(f"CREATE FUNCTION trap({left}, {right}) RETURNS bool {trap}")
        for operator in ("=", "<", ">", "&&", "||", "+", "-", "*", "/"):
            lab.run(f"CREATE OPERATOR {operator} (LEFTARG = {left}, RIGHTARG = {right}, FUNCTION = trap)")
    lab.run("CREATE FUNCTION trap(float8, bigint) RETURNS bool " + trap)
    lab.run("CREATE OPERATOR / (LEFTARG = float8, RIGHTARG = bigint, FUNCTION = trap)")
    for name in ("pg_class", "pg_proc", "pg_attribute", "pg_namespace", "_fits", "_models", "variance"):
        lab.run(f"CREATE TEMPORARY TABLE {name} ()")
    for name in ("text", "int8", "float8", "jsonb", "tid", "bytea", "oid", "regclass", "record"):
        lab.run(f"CREATE TYPE pg_temp.{name} AS ()")
