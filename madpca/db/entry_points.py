"""Every call from Python into madpca's private SQL. No other module names a private function or type.

Each constant is an SQL expression in which `@.` stands for madpca's schema. Its comment lists its parameters.
"""

# Private functions pin their own search_path, and look the user's names up under this one.
_CALLER_PATH = "pg_catalog.current_setting('search_path')"

# ---- Fitting

# (task, name, source, options, replace, stores) gives the first turn of a job.
START_JOB = f"@._advance(@._start($1, $2, $3, {_CALLER_PATH}, $4, $5, $6, has_client => true))"
# (job, moments, and the fields of an answer) gives the next turn.
ADVANCE_JOB = "@._advance($1, $2, $3::pg_catalog.text[], $4::integer[], $5, $6, $7, $8)"
# (job, keys, widths, numbers) gives the rows of the public function moments.
MOMENTS_OF_JOB = "@._show_moments($1, $2::pg_catalog.text[], $3::integer[], $4)"


# ---- Scoring and filling

# (model, source, options) gives a query of the scores, or of the features that the options name.
SCORES_SELECT = f"@._scores_select($1, $2, {_CALLER_PATH}, $3)"
# (model, source, group keys, options) gives the rows that a report shows, as JSON.
PREVIEW = f"@._preview($1, $2, {_CALLER_PATH}, $3::text[]::jsonb[], $4)"
# (model, source, column, layout, trigger, overwrite, batch_rows) gives relation, part, pages and is_rest by batch.
START_FILLING = f"@._start_filling($1, $2, $3, {_CALLER_PATH}, $4, $5, $6, $7::integer)"
# (model, column, relation, part, pages, is_rest) gives the rows written.
FILL_BATCH = f"@._fill_batch($1, $3::bigint::oid, $2, {_CALLER_PATH}, $4::bigint::oid, $5, $6)"


# ---- Models. A schema of 0.1.0 must be able to answer READ_MODEL.

# (name) gives one row: the stored model, and the array of its fits.
READ_MODEL = "@._read_model($1)"
# (name, inputs as JSON) gives the name back, or fails if the stored model now takes other columns.
SAME_MODEL = "@._model_taking($1, $2::pg_catalog.text::pg_catalog.jsonb)"
# SAME_MODEL's parameters, and a column `key`, give the stored key that equals it.
STORED_KEY = f"@._stored_key((SELECT {SAME_MODEL}), key)"
# (model, fits) gives the JSON document of a model that is not stored.
DOCUMENT = "@._document($1::@._models, $2::@._fits[])"

# ---- Rows

# (name, column names, column types, replace) gives the qualified name of an empty table.
TABLE_TO_LOAD = f"@._table_to_load($1, {_CALLER_PATH}, $2::pg_catalog.text[], $3::pg_catalog.text[], $4)"
# (source, options, rows, seed) gives a row of features for each sampled row.
SAMPLE_ROWS = f"@._sample_rows($1, {_CALLER_PATH}, $2, $3::integer, $4::bigint)"

# ---- Bare names, since SQLAlchemy writes these calls itself.

SAME_MODEL_FUNCTION = "_model_taking"
KEY_AS_JSON_FUNCTION = "_stable_json"
