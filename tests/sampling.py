"""Daily readings, on which a biased sample shows."""

DAYS, READINGS = 60, 48
ROWS = "SELECT i / 48 AS day, (i % 48)::float8 AS slot, i::float8 FROM generate_series(0, 60 * 48 - 1) AS i"


def partitioned(name):
    return f"CREATE TABLE {name} (day int, slot float8, i float8) PARTITION BY LIST (day);" + "".join(
        f"CREATE TABLE {name}_{day} PARTITION OF {name} FOR VALUES IN ({day});" for day in range(DAYS)
    )


def assert_fair(counts):
    """The rows taken at each time of day, in a sample of a half. They are binomial, with a deviation of 3.9."""
    assert len(counts) == READINGS
    assert 12 < min(counts) <= max(counts) < 48


def counts_by_slot(lab, source, **options):
    found = lab.db.moments(source, features=["i"], group_by="slot", sample=0.5, seed=1, **options)
    return [moments.n for moments in found]
