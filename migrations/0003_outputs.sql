-- Each is NULL in a model that was stored without it.
ALTER TABLE @extschema@._models
    ADD column_types    text[],        -- of the feature columns, as they were declared
    ADD key_types       jsonb,         -- the type and collation of each group column, by its name
    ADD digest          text,          -- of the numbers that scores depend on
    ADD last_filled_at  timestamptz;   -- readers may set it too, so that an older snapshot cannot replace the model
