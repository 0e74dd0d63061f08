-- How a group's moments become the matrix to decompose.
CREATE TYPE madpca._scaling AS (
    std_dev    float8[],
    scale      float8[],
    diagonal   float8[],   -- of the matrix
    is_graded  boolean,    -- its features differ so much in size that small eigenvalues need special care
    spacing    float8[]    -- between neighbouring values of each feature, over its scale; 0 for a constant
);
