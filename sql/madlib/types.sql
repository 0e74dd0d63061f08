-- The records that MADlib's functions pass around.

-- The quoted, qualified tables that a call writes, NULL where not asked for; and when the call began.
CREATE TYPE madpca._madlib_outputs AS (main text, second text, summary text, started timestamptz);

-- A group's sums of squares.
CREATE TYPE madpca._madlib_squares AS (group_key jsonb, residual float8, input float8);
