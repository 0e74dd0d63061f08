-- A wide model's components over its scale, in single precision, so that project need not convert them at
-- each call. Derived from _fits: a model that has no rows here is only slower.
CREATE TABLE @extschema@._weights (
    model         text,
    group_number  integer,
    component     integer,
    correction    float8 NOT NULL,   -- for rounding the center to single precision
    weights       real[] NOT NULL,
    PRIMARY KEY (model, group_number, component),
    FOREIGN KEY (model, group_number) REFERENCES @extschema@._fits ON DELETE CASCADE
);

-- In the row where they fit, which saves a look-up per component.
ALTER TABLE @extschema@._weights ALTER weights SET STORAGE MAIN;
