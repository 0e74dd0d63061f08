"""Foreign tables on two real servers give the single-server result, and send only sums."""

from contextlib import ExitStack

import numpy as np
import psycopg
import pytest
from numpy.testing import assert_allclose
from oracle import assert_covariance, assert_model, correlated, hard_columns, pca
from psycopg.conninfo import conninfo_to_dict
from sampling import ROWS as READINGS
from sampling import assert_fair, counts_by_slot, partitioned
from sharding import ROWS, Case, every_bad_row, every_case, every_layout, was_gathered
from support import ERRORS, SCHEMA, Lab, unique_name

import madpca
from madpca.server import temporary_server

pytestmark = pytest.mark.needs("postgres_fdw", "binaries")
NAMES = ["east", "west"]


@pytest.fixture(scope="module")
def servers():
    """A coordinator and two remote servers. The test server might not reach their sockets; its like can."""
    with ExitStack() as stack:
        home, *remotes = (
            stack.enter_context(
                temporary_server(shared_preload_libraries="pg_stat_statements", jit="off")
            ).dsn
            for _ in range(3)
        )
        with psycopg.connect(home, autocommit=True) as connection:
            connection.execute("CREATE EXTENSION postgres_fdw")
            madpca.connect(connection, SCHEMA, on_notice=lambda _: None).install()
            for name, remote in zip(NAMES, remotes, strict=True):
                given = conninfo_to_dict(remote)
                connection.execute(
                    f"CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{given['host']}',"
                    f" port '{given['port']}', dbname 'postgres', async_capable 'on', batch_size '500');"
                    f" CREATE USER MAPPING FOR PUBLIC SERVER {name}"
                    " OPTIONS (user 'postgres', password_required 'false')"
                )
        connections = [stack.enter_context(psycopg.connect(remote, autocommit=True)) for remote in remotes]
        for connection in connections:
            connection.execute("CREATE EXTENSION pg_stat_statements")
        yield home, connections


class ForeignLab(Lab):
    def __init__(self, home, remotes):
        super().__init__(home, unique_name("lab"))
        self.remotes = remotes
        self.can_send_case = self.connection.info.server_version >= 150000

    def shard(self):
        """`base` as `t`, in the foreign partitions `east` and `west` and the local one `here`."""
        columns = self.value(
            "SELECT string_agg(format('%I %s', attname, atttypid::regtype), ', ')"
            " FROM pg_attribute WHERE attrelid = 'base'::regclass AND attnum > 0"
        )
        self.run("CREATE TABLE t (LIKE base) PARTITION BY RANGE (id)")
        self.run("CREATE TABLE here PARTITION OF t FOR VALUES FROM (1500) TO (2000)")
        for name, remote, bounds in zip(
            NAMES, self.remotes, ["(MINVALUE) TO (1500)", "(2000) TO (MAXVALUE)"], strict=True
        ):
            remote.execute(f"CREATE SCHEMA {self.schema}; CREATE TABLE {self.schema}.{name} ({columns})")
            self.run(f"CREATE FOREIGN TABLE {name} PARTITION OF t FOR VALUES FROM {bounds} SERVER {name}")
        self.run("INSERT INTO t SELECT * FROM base")

    def moments(self, source="t", **options):
        """The moments, and the rows that the remote servers sent for them."""
        for remote in self.remotes:
            remote.execute("SELECT pg_stat_statements_reset()")
        found = self.db.moments(source, **options)
        fetched = "SELECT coalesce(sum(rows), 0) FROM pg_stat_statements WHERE query LIKE 'FETCH%'"
        return found, sum(remote.execute(fetched).fetchone()[0] for remote in self.remotes)


@pytest.fixture
def lab(servers):
    with ForeignLab(*servers) as lab:
        yield lab


@every_case
@every_layout
def test_every_option_is_computed_on_the_remote_servers(lab, options, as_array):
    case = Case(lab, options, as_array)
    lab.shard()
    found, sent = lab.moments(**case.options)
    case.check(found)
    is_sent = lab.can_send_case or options.get("missing") != "mean"
    assert (sent < 200, was_gathered(lab)) == (is_sent, not is_sent)


@pytest.mark.parametrize("options", [{}, {"group_by": ["g"]}, {"sample": 0.5}], ids=str)
@pytest.mark.parametrize("estimates", ["none", "analyzed", "remote"])
def test_the_rows_sent_do_not_grow_with_the_table(lab, options, estimates):
    Case(lab, {}, False)
    lab.shard()
    if estimates == "analyzed":
        lab.run("ANALYZE t")
    for name in NAMES if estimates == "remote" else []:
        lab.run(f"ALTER FOREIGN TABLE {name} OPTIONS (use_remote_estimate 'on')")
    _, before = lab.moments(features=["x2", "x3"], **options)
    for name, remote in zip(NAMES, lab.remotes, strict=True):
        table = f"{lab.schema}.{name}"
        remote.execute(f"INSERT INTO {table} SELECT t.* FROM {table} t, generate_series(1, 9)")
    _, after = lab.moments(features=["x2", "x3"], **options)
    assert 0 < after == before < 60


def test_accuracy_on_hard_columns(lab):
    x = hard_columns(20_000)
    lab.table("base", x)
    lab.shard()
    (moments,), sent = lab.moments()
    assert_covariance(moments.covariance, x)
    assert (moments.mean[-1], moments.std_dev[-1]) == (0.1, 0)
    assert sent < 30


def test_many_equal_terms_keep_their_digits(lab):
    lab.table("base", [[0, 0]])
    lab.shard()
    lab.remotes[0].execute(
        f"TRUNCATE {lab.schema}.east; INSERT INTO {lab.schema}.east"
        " SELECT 1, i % 2 * 0.1, (i > 150000)::int * 0.7 FROM generate_series(1, 300000) AS i"
    )
    (moments,), _ = lab.moments("east", ddof=0)
    assert_allclose(moments.covariance, np.diag([0.05**2, 0.35**2]), rtol=1e-14, atol=1e-16)


def test_weights_of_any_size(lab):
    x = correlated(ROWS, 2)
    weights = np.exp(np.linspace(-700, 20, ROWS))
    x[0] = 1e30
    lab.table("base", x, w=("float8", weights.tolist()))
    lab.shard()
    (moments,), _ = lab.moments(weights="w", ddof=0)
    assert_allclose(moments.covariance, np.cov(x.T, aweights=weights, ddof=0), rtol=1e-11)


@pytest.mark.parametrize(("width", "is_sent"), [(60, True), (129, False)])
def test_wide_tables(lab, width, is_sent):
    x = correlated(400, width)
    lab.table("base", x)
    lab.run("UPDATE base SET id = id * 8")
    lab.shard()
    (moments,), sent = lab.moments()
    assert_covariance(moments.covariance, x)
    assert (sent < 100, was_gathered(lab)) == (is_sent, not is_sent)


@pytest.mark.parametrize(
    "way", [("sql", "auto"), ("python", "auto"), ("cli", "auto"), ("python", "blocks"), ("python", "client")]
)
def test_fit_and_apply(lab, way):
    x = correlated(ROWS, 3)
    lab.table("base", x)
    lab.shard()
    assert_model(lab.fit(way, "t"), x)
    assert lab.value("SELECT method FROM madpca.models") == way[1].replace("auto", "aggregates")
    assert lab.call(way[0], "apply", "m", "t", "scores") == ROWS
    assert_allclose(lab.matrix("SELECT pc1, pc2, pc3 FROM scores ORDER BY id"), pca(x).scores, atol=1e-9)


def test_a_sample_is_repeatable(lab):
    lab.table("base", correlated(ROWS, 2))
    lab.shard()
    first, again, other = (lab.db.moments("t", sample=0.3, seed=seed)[0] for seed in (7, 7, 8))
    assert 780 < first.n == again.n < 1020
    assert_allclose(again.covariance, first.covariance, rtol=1e-12)
    assert not np.allclose(other.mean, first.mean, rtol=1e-6)


def test_a_remote_view_is_summed_there_and_sampled_here(lab):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    lab.remotes[0].execute(f"CREATE VIEW {lab.schema}.v AS SELECT * FROM {lab.schema}.east")
    lab.run("ALTER FOREIGN TABLE east OPTIONS (table_name 'v')")
    assert_covariance(lab.db.moments("t")[0].covariance, x)
    assert not was_gathered(lab)
    assert 780 < lab.db.moments("t", sample=0.3, seed=1)[0].n < 1020


def test_samples_of_partitions_are_fair_on_either_side(lab):
    remote = lab.remotes[0]
    remote.execute(f"CREATE SCHEMA {lab.schema}; {partitioned(f'{lab.schema}.far')}")
    remote.execute(
        f"INSERT INTO {lab.schema}.far {READINGS}; CREATE TABLE {lab.schema}.none (LIKE {lab.schema}.far)"
    )
    lab.run("CREATE FOREIGN TABLE far (day int, slot float8, i float8) SERVER east")
    lab.run(
        f"{partitioned('t')} INSERT INTO t {READINGS}; CREATE FOREIGN TABLE none PARTITION OF t DEFAULT SERVER east"
    )
    assert_fair(counts_by_slot(lab, "t"))
    assert not was_gathered(lab)
    assert_fair(counts_by_slot(lab, "far"))


def test_inheritance_counts_each_row_once(lab):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    lab.run(
        "CREATE TABLE root AS TABLE here; CREATE TABLE branch () INHERITS (root);"
        " CREATE FOREIGN TABLE a () INHERITS (root, branch) SERVER east OPTIONS (table_name 'east');"
        " CREATE FOREIGN TABLE b () INHERITS (a) SERVER west OPTIONS (table_name 'west')"
    )
    (moments,), sent = lab.moments("root")
    assert (moments.n, sent < 30) == (ROWS, True)
    assert_covariance(moments.covariance, x)


@pytest.mark.parametrize(
    ("key_type", "key"),
    [
        ("int", "id % 3"),
        ("int", "id % 250"),
        ("float8", "id % 3 / 7.0"),
        ("char(4)", "id % 3"),
        ('text COLLATE "C"', "id % 3"),
        ("boolean", "nullif(id % 3, 2) = 0"),
        ("timestamptz", "to_timestamp(id % 3 + 0.5)"),
        ("jsonb", "to_jsonb(id % 3)"),
    ],
)
def test_groups_of_any_type_and_number(lab, key_type, key):
    lab.table("base", correlated(ROWS, 2))
    lab.run(f"ALTER TABLE base ADD g {key_type}; UPDATE base SET g = {key}")
    lab.shard()
    lab.run("SET DateStyle = 'SQL, DMY'; SET extra_float_digits = 0")
    expected = lab.db.moments("base", group_by=["g"])
    for found, wanted in zip(lab.db.moments("t", group_by=["g"]), expected, strict=True):
        assert (found.group_key, found.n) == (wanted.group_key, wanted.n)
        assert_allclose(found.covariance, wanted.covariance, atol=1e-10)


def test_arrays_of_another_shape(lab):
    x = correlated(ROWS, 2)
    lab.table("base", x, as_array=True)
    lab.shard()
    lab.run("UPDATE t SET x = ('[0:1]=' || x::text)::float8[] WHERE id = 5")
    assert_covariance(lab.db.moments("t")[0].covariance, x)
    lab.run("UPDATE t SET x = x || 1.0::float8 WHERE id = 2500")
    with pytest.raises(ERRORS, match="ragged"):
        lab.db.moments("t")


@every_bad_row
def test_bad_rows_are_refused(lab, statement, options, message):
    Case(lab, {}, False)
    lab.shard()
    lab.run(statement)
    with pytest.raises(ERRORS, match=message):
        lab.db.moments("t", features=["x2", "x3"], **options)


def test_uncommitted_writes_count(lab):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    with lab.connection.transaction(force_rollback=True):
        lab.run("DELETE FROM t WHERE id % 2 = 0")
        assert_covariance(lab.db.moments("t")[0].covariance, x[::2])


@pytest.mark.parametrize(
    ("grants", "rows", "is_sent"),
    [
        ("GRANT SELECT ON t TO {0}", slice(None), False),
        ("GRANT SELECT (x1, x2) ON t, here, east, west TO {0}", slice(None), True),
        (
            "GRANT SELECT ON t, here, east, west TO {0}; ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
            " CREATE POLICY odd ON t USING (id % 2 = 1)",
            slice(None, None, 2),
            False,
        ),
        (
            "GRANT SELECT ON t, here, east, west TO {0}; ALTER TABLE here ENABLE ROW LEVEL SECURITY",
            slice(None),
            False,
        ),
    ],
    ids=["parent only", "columns", "policy on the parent", "policy on a partition"],
)
def test_a_role_sees_what_the_parent_shows_it(lab, grants, rows, is_sent):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    role = unique_name("reader")
    lab.run(f'CREATE ROLE {role}; GRANT USAGE ON SCHEMA {lab.schema}, "{SCHEMA}" TO {role}')
    lab.run(f"{grants.format(role)}; SET ROLE {role}")
    assert_covariance(lab.value("SELECT covariance FROM madpca.moments('t')"), x[rows])
    assert was_gathered(lab) != is_sent


def test_a_server_that_is_down_is_named(lab):
    lab.table("base", correlated(ROWS, 2))
    lab.shard()
    with temporary_server() as server:
        folder = conninfo_to_dict(server.dsn)["host"]
    lab.run(
        f"CREATE SERVER gone FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{folder}');"
        " CREATE USER MAPPING FOR PUBLIC SERVER gone; DROP FOREIGN TABLE west;"
        " CREATE FOREIGN TABLE west PARTITION OF t DEFAULT SERVER gone"
    )
    with pytest.raises(ERRORS, match='server "gone"'):
        lab.db.fit("m", "t")
    assert lab.value("SELECT count(*) FROM madpca.models") == 0


@pytest.mark.parametrize("lost", [0, 1], ids=NAMES)
def test_a_server_that_dies_in_the_middle_is_named(lab, lost):
    lab.table("base", correlated(ROWS, 2))
    lab.shard()
    name, remote = NAMES[lost], lab.remotes[lost]
    remote.execute(
        f"CREATE VIEW {lab.schema}.v AS SELECT * FROM {lab.schema}.{name}"
        " WHERE id % 1000 <> 999 OR pg_terminate_backend(pg_backend_pid())"
    )
    lab.run(f"ALTER FOREIGN TABLE {name} OPTIONS (table_name 'v')")
    with pytest.raises(ERRORS, match=f'lost server "{name}"'):
        lab.db.fit("m", "t")
    assert lab.value("SELECT count(*) FROM madpca.models") == 0
