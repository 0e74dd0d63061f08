-- Built-in types only, so that a dump restores on a server with no extension.

CREATE TABLE @extschema@._models (
    model       text PRIMARY KEY,
    source      text NOT NULL,
    columns     text[] NOT NULL,   -- the feature columns in order, or the one array column
    is_array    boolean NOT NULL,
    options     jsonb NOT NULL,
    method      text NOT NULL,
    solver      text NOT NULL,
    created_at  timestamptz NOT NULL,
    updated_at  timestamptz NOT NULL
);

-- One row per model and group, with p features and k components.
CREATE TABLE @extschema@._fits (
    model           text REFERENCES @extschema@._models ON DELETE CASCADE,
    group_number    integer,
    group_key       jsonb NOT NULL,
    n               float8 NOT NULL,   -- the rows used, or the sum of their weights
    rows_used       bigint NOT NULL,
    rows_dropped    bigint NOT NULL,
    mean            float8[],
    mean_residual   float8[],          -- what rounding took from mean; it matters at large offsets
    products        float8[],          -- sums of centred products: the lower triangle, row by row
    n_components    integer NOT NULL,  -- 0 for a group too small to fit, whose other values are NULL
    std_dev         float8[],
    scale           float8[],
    diagonal        float8[],          -- of the matrix that was decomposed
    total_variance  float8,
    eigenvalues     float8[],          -- the whole spectrum, descending
    components      float8[],          -- k x p
    PRIMARY KEY (model, group_number)
);

-- A hash, because a key can be longer than an index entry.
CREATE INDEX _fits_by_key ON @extschema@._fits (model, jsonb_hash(group_key));

-- Floats do not compress, and trying is slow.
ALTER TABLE @extschema@._fits
    ALTER products SET STORAGE EXTERNAL,
    ALTER components SET STORAGE EXTERNAL;
