"""Citus tables give the single-server result, from work done on the workers.

MADPCA_TEST_CITUS_DSN names the coordinator of a cluster with two workers or more, as a superuser.
"""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest
from cluster import cluster_database, on_workers
from numpy.testing import assert_allclose
from oracle import assert_covariance, assert_model, correlated, hard_columns, pca
from psycopg.conninfo import make_conninfo
from sharding import ROWS, Case, every_bad_row, every_case, every_layout, was_gathered
from support import ERRORS, SCHEMA, Lab, every_interface, quoted, unique_name

import madpca

COORDINATOR = os.environ.get("MADPCA_TEST_CITUS_DSN")
pytestmark = [pytest.mark.citus, pytest.mark.needs("citus")]


@pytest.fixture(scope="module")
def cluster():
    with cluster_database(COORDINATOR) as dsn, madpca.connect(dsn, SCHEMA, on_notice=lambda _: None) as db:
        with psycopg.connect(dsn) as connection:
            offered = connection.execute("SELECT FROM pg_available_extensions WHERE name = 'plpython3u'")
            db.install(plpython=offered.rowcount == 1)
        yield dsn


class CitusLab(Lab):
    def __init__(self, dsn):
        super().__init__(dsn, unique_name("lab"))
        self.run("SET citus.shard_count = 5")

    def script(self, statements):
        """One at a time, because Citus may send a statement's whole text on to the workers."""
        for statement in statements.split(";"):
            self.run(statement)

    def shard(self, column="id"):
        """`base` as `t`, whose shell keeps its old rows."""
        self.run("CREATE TABLE t AS TABLE base")
        self.run("SELECT create_distributed_table('t', $1)", column)

    def allow_schemas(self, role):
        """Citus 11 does not pass this grant on to the workers."""
        grant = f"GRANT CREATE ON DATABASE {self.connection.info.dbname} TO {role}"
        self.run(grant)
        on_workers(
            self.connection, f"DO $$BEGIN SET LOCAL citus.enable_ddl_propagation = off; {grant}; END$$"
        )

    def rows_read(self, work):
        """What the work returns, and how many statements Citus sent that read the rows of a shard of t."""
        self.run("SET citus.log_remote_commands = on; SET citus.grep_remote_commands = '%SELECT%t\\_1%'")
        before = len(self.notices)
        result = work()
        self.run("RESET citus.log_remote_commands")
        sent = [notice for notice in self.notices[before:] if notice.startswith("issuing")]
        return result, [
            s for s in sent if not any(w in s for w in ("EXPLAIN", "_work_on_shards", "cardinality(x)"))
        ]


@pytest.fixture
def lab(cluster):
    with CitusLab(cluster) as lab:
        yield lab


@pytest.fixture
def role(lab):
    name = unique_name("role")
    lab.run(f"CREATE ROLE {name} LOGIN PASSWORD '{name}'; GRANT ALL ON SCHEMA {lab.schema} TO {name}")
    yield name
    lab.run("RESET ROLE")
    on_workers(
        lab.connection,
        f"DO $$BEGIN SET LOCAL citus.enable_ddl_propagation = off; DROP OWNED BY {name}; END$$",
    )
    lab.run(f"DROP OWNED BY {name} CASCADE")
    lab.run(f"DROP ROLE {name}")


@every_case
@every_layout
def test_every_option_is_computed_on_the_workers(lab, options, as_array):
    case = Case(lab, options, as_array)
    lab.shard()
    found, reads = lab.rows_read(lambda: lab.db.moments("t", **case.options))
    case.check(found)
    assert (reads, was_gathered(lab)) == ([], False)


def test_groups_that_follow_the_distribution_column(lab):
    case = Case(lab, {"group_by": ["g"]}, False)
    lab.run("ALTER TABLE base ADD part text; UPDATE base SET part = coalesce(g, '')")
    lab.shard("part")
    case.check(lab.db.moments("t", **case.options))


def test_accuracy_on_hard_columns_with_every_method(lab):
    x = hard_columns(20_000)
    lab.table("base", x)
    lab.shard()
    for method in [
        *(m for (m,) in lab.rows("SELECT method FROM madpca.methods() WHERE available")),
        "client",
    ]:
        (moments,), reads = lab.rows_read(lambda m=method: lab.db.moments("t", method=m))
        assert_covariance(moments.covariance, x)
        assert (moments.mean[-1], moments.std_dev[-1]) == (0.1, 0)
        assert bool(reads) == (method == "client")


def test_a_small_table_can_be_fitted_in_memory(lab):
    x = correlated(50, 2)
    lab.table("base", x)
    lab.shard()
    assert_model(lab.db.fit("m", "t", in_memory_threshold=100), x)


def test_a_wide_table(lab):
    x = correlated(500, 130)
    lab.table("base", x)
    lab.shard()
    assert_model(lab.db.fit("m", "t", n_components=5), x)
    assert not was_gathered(lab)


def test_many_groups_with_arrays_of_their_own_length(lab):
    lab.run(
        "CREATE TABLE base AS SELECT id, id % 300 AS g, (ARRAY[random(), random(), random()])[:2 + id % 2] AS x"
        " FROM generate_series(1, 3000) AS id"
    )
    lab.shard()
    options = {"features": ["x"], "group_by": ["g"]}
    for found, wanted in zip(lab.db.moments("t", **options), lab.db.moments("base", **options), strict=True):
        assert (found.group_key, found.n) == (wanted.group_key, 10)
        assert_allclose(found.covariance, wanted.covariance, atol=1e-13)


DISTRIBUTE = "SELECT create_distributed_table('t', 'id')"
TABLES = {
    "distributed": f"CREATE TABLE t (LIKE base); {DISTRIBUTE}",
    "replicated": f"SET citus.shard_replication_factor = 2; CREATE TABLE t (LIKE base); {DISTRIBUTE}",
    "reference": "CREATE TABLE t (LIKE base); SELECT create_reference_table('t')",
    "one shard": "CREATE TABLE t (LIKE base); SELECT create_distributed_table('t', NULL)",
    "managed local": "CREATE TABLE t (LIKE base); SELECT citus_add_local_table_to_metadata('t')",
    "stale shell": f"CREATE TABLE t AS SELECT id, x1 * 9 AS x1, x2 FROM base; {DISTRIBUTE}; DELETE FROM t",
    "partitioned": "CREATE TABLE t (LIKE base) PARTITION BY RANGE (x1); CREATE TABLE p0 PARTITION OF t DEFAULT;"
    f" CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (9); {DISTRIBUTE}",
    "columnar": f"CREATE TABLE t (LIKE base) USING columnar; {DISTRIBUTE}",
    "local columnar": "CREATE TABLE t (LIKE base) USING columnar",
    "view": "CREATE TABLE u AS TABLE base; SELECT create_distributed_table('u', 'id'); DELETE FROM u;"
    " CREATE VIEW t AS SELECT * FROM u WHERE id > 0",
}


@pytest.mark.parametrize("setup", TABLES.values(), ids=TABLES)
def test_every_kind_of_table_gives_each_row_once(lab, setup):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.script(setup)
    lab.run(f"INSERT INTO {'u' if 'VIEW' in setup else 't'} SELECT * FROM base")
    model = lab.db.fit("m", "t")
    assert model.n_samples_ == ROWS
    assert_model(model, x)
    assert model.apply("t", "scores") == ROWS
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM scores ORDER BY id"), pca(x).scores, atol=1e-9)
    first, again, other = (lab.db.moments("t", sample=0.3, seed=seed)[0] for seed in (7, 7, 8))
    assert 780 < first.n == again.n < 1020
    assert not np.allclose(other.mean, first.mean, rtol=1e-6)
    assert not was_gathered(lab)


@every_interface
def test_fit_and_update(lab, interface):
    x = correlated(ROWS, 3)
    lab.table("base", x)
    lab.shard()
    assert_model(lab.fit((interface, "auto"), "t"), x)
    lab.call(interface, "update", "m", "t")
    assert_model(lab.db.model("m"), np.vstack([x, x]))
    assert not was_gathered(lab)


@pytest.mark.parametrize("group_by", [None, ["g"]], ids=["whole", "groups"])
@pytest.mark.parametrize("diagnostics", [False, True], ids=["scores", "diagnostics"])
@every_layout
def test_outputs_are_written_beside_their_source(lab, group_by, diagnostics, as_array):
    case = Case(lab, {"missing": "drop"}, as_array)
    lab.shard()
    model = lab.db.fit("m", "t", n_components=2, group_by=group_by, **case.options)
    model.apply("base", "expected", diagnostics=diagnostics)
    written, reads = lab.rows_read(lambda: model.apply("t", "scores", diagnostics=diagnostics))
    assert written == ROWS
    # With groups, Citus has each worker write its scores to files first.
    assert [bool(re.match("issuing INSERT|.*worker_partition_query_result", r, re.S)) for r in reads] == [
        True
    ] * 5
    assert lab.rows("SELECT * FROM scores ORDER BY id") == lab.rows("SELECT * FROM expected ORDER BY id")

    model.inverse("expected", "expected_back")
    model.inverse("scores", "back")
    assert lab.rows("SELECT * FROM back ORDER BY id") == lab.rows("SELECT * FROM expected_back ORDER BY id")
    colocations = (
        "SELECT colocationid FROM pg_dist_partition WHERE logicalrelid::text IN ('t', 'scores', 'back')"
    )
    assert lab.rows(colocations) == lab.rows(colocations)[:1] * 3


def test_an_output_without_the_distribution_column_is_local(lab):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    assert lab.db.fit("m", "t").apply("t", "scores", keep=["x1"]) == ROWS
    assert lab.noticed('distribution column "id" is not in keep')
    assert_allclose(
        lab.matrix("SELECT pc1, pc2 FROM scores ORDER BY x1"), pca(x).scores[x[:, 0].argsort()], atol=1e-9
    )


def test_a_failed_apply_leaves_the_old_output(lab):
    lab.table("base", correlated(ROWS, 2))
    lab.shard()
    model = lab.db.fit("m", "t")
    model.apply("t", "scores")
    model.apply("t", "scores", replace=True)
    lab.run("UPDATE t SET x2 = 'Infinity' WHERE id = 7")
    with pytest.raises(ERRORS, match='column "x2" holds infinity'):
        model.apply("t", "scores", replace=True)
    assert lab.value("SELECT count(pc1) FROM scores") == ROWS


@every_bad_row
def test_bad_rows_are_refused(lab, statement, options, message):
    Case(lab, {}, False)
    lab.shard()
    lab.run(statement)
    with pytest.raises(ERRORS, match=message):
        lab.db.moments("t", features=["x2", "x3"], **options)


@pytest.mark.parametrize(
    "write",
    [
        "DELETE FROM t WHERE id % 2 = 0",
        "DELETE FROM owners WHERE id % 2 = 0",
        "TRUNCATE t; INSERT INTO t SELECT * FROM base WHERE id % 2 = 1",
        "DROP TABLE t; CREATE TABLE t AS SELECT * FROM base WHERE id % 2 = 1; " + DISTRIBUTE,
    ],
    ids=["delete", "cascade", "truncate", "create"],
)
def test_uncommitted_writes_count(lab, write):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    lab.run("CREATE TABLE owners (id int PRIMARY KEY); SELECT create_distributed_table('owners', 'id')")
    lab.run("INSERT INTO owners SELECT id FROM t")
    lab.run("ALTER TABLE t ADD CONSTRAINT owned FOREIGN KEY (id) REFERENCES owners ON DELETE CASCADE")
    with lab.connection.transaction(force_rollback=True):
        lab.db.fit("m", "t")
        assert not was_gathered(lab)
        lab.run(write)
        model = lab.db.fit("m", "t", replace=True)
        assert_model(model, x[::2])
        assert lab.noticed("uncommitted writes")
        assert model.apply("t", "scores") == ROWS / 2


def test_repeatable_read_keeps_its_snapshots(lab):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    lab.run("SET citus.max_adaptive_executor_pool_size = 1")
    lab.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t")
    with psycopg.connect(lab.dsn) as other:
        other.execute("DELETE FROM t WHERE id > 9")
    assert_covariance(lab.db.moments("t")[0].covariance, x)


@pytest.mark.parametrize(
    ("grants", "rows", "is_gathered"),
    [
        ("GRANT SELECT ON t TO {}", slice(None), False),
        ("GRANT SELECT (x1, x2) ON t TO {}", slice(None), False),
        (
            "GRANT SELECT ON t TO {}; ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
            " CREATE POLICY odd ON t USING (id % 2 = 1)",
            slice(None, None, 2),
            True,
        ),
    ],
    ids=["table", "columns", "policy"],
)
def test_a_role_sees_what_the_table_shows_it(lab, role, grants, rows, is_gathered):
    x = correlated(ROWS, 2)
    lab.table("base", x)
    lab.shard()
    lab.run("SELECT madpca.grant_access($1)", role)
    query = "SELECT covariance FROM madpca.moments('t')"
    lab.run(f"SET ROLE {role}")
    with pytest.raises(ERRORS, match="permission denied"):
        lab.run(query)
    lab.script(f"RESET ROLE; {grants.format(role)}; SET ROLE {role}")
    assert_covariance(lab.value(query), x[rows])
    assert was_gathered(lab) == is_gathered


def test_an_ordinary_role_installs_upgrades_and_uninstalls_everywhere(lab, role):
    x = correlated(ROWS, 2)
    home = unique_name("home")
    lab.allow_schemas(role)
    routines = f"SELECT count(*) FROM pg_proc WHERE pronamespace = '{home}'::regnamespace"
    lab.run(f"SET ROLE {role}")
    lab.table("base", x)
    lab.shard()
    db = madpca.connect(lab.connection, home, on_notice=lambda _: None)
    db.install()
    assert set(on_workers(lab.connection, routines)) == {str(lab.value(routines))}
    db.fit("m", "t").apply("t", "scores")
    db.model("m").apply("t", "live", as_view=True)
    assert not was_gathered(lab)

    outdate = (
        f"DO $$BEGIN SET LOCAL citus.enable_ddl_propagation = off;"
        f" UPDATE {home}._madpca_installation SET checksum = '';"
        f" CREATE OR REPLACE FUNCTION {home}._checksum() RETURNS text LANGUAGE sql RETURN 'old'; END$$"
    )
    on_workers(lab.connection, outdate)
    assert_model(db.fit("m2", "t"), x)
    assert lab.noticed("lacks this version of madpca")
    lab.run(outdate)
    db.install()
    lab.notices.clear()
    assert_model(db.fit("m3", "t"), x)
    assert not was_gathered(lab)
    assert_allclose(lab.matrix("SELECT pc1, pc2 FROM live ORDER BY id"), pca(x).scores, atol=1e-9)

    with pytest.raises(ERRORS, match="depend"):
        lab.run(f"SELECT {home}.uninstall(force => true)")
    assert set(on_workers(lab.connection, routines)) == {str(lab.value(routines))}
    lab.run("DROP VIEW live")
    lab.run(f"SELECT {home}.uninstall(force => true)")
    assert {*on_workers(lab.connection, routines), str(lab.value(routines))} == {"0"}
    assert lab.value("SELECT count(*) FROM scores") == ROWS


def test_a_superusers_install_runs_the_owners_code_as_the_owner_on_workers_too(lab, role):
    home = unique_name("home")
    lab.allow_schemas(role)
    db = madpca.connect(lab.connection, home, on_notice=lambda _: None)
    lab.run(f"SET ROLE {role}")
    db.install()
    on_workers(
        lab.connection,
        f"""DO $do$BEGIN SET LOCAL citus.enable_ddl_propagation = off;
            CREATE TABLE {home}.runners (name name);
            CREATE OR REPLACE FUNCTION {home}.version() RETURNS text LANGUAGE plpgsql AS $$BEGIN
                BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN END;
                INSERT INTO {home}.runners VALUES (current_user);
                RETURN 'edited';
            END$$;
        END$do$""",
    )
    lab.run("RESET ROLE")
    db.install()
    runners = f"SELECT string_agg(DISTINCT name, ' ') FROM {home}.runners"
    assert set(on_workers(lab.connection, runners)) == {role}
    db.uninstall()
    routines = f"SELECT count(*) FROM pg_proc WHERE pronamespace = '{home}'::regnamespace"
    assert set(on_workers(lab.connection, routines)) == {"0"}


def test_a_worker_that_is_down_is_named(lab):
    lab.table("base", correlated(ROWS, 2))
    lab.shard()
    host, port = lab.rows("SELECT * FROM citus_get_active_worker_nodes() ORDER BY 1, 2")[-1]
    allow = f"ALTER DATABASE {lab.connection.info.dbname} ALLOW_CONNECTIONS "
    with psycopg.connect(make_conninfo(COORDINATOR, host=host, port=port), autocommit=True) as worker:
        worker.execute("SET citus.enable_ddl_propagation = off")
        worker.execute(allow + "false")
        try:
            with pytest.raises(ERRORS, match=f"{host}:{port}"):
                lab.db.fit("m", "t")
            with pytest.raises(ERRORS, match=f"{host}:{port}"):
                lab.db.install()
        finally:
            worker.execute(allow + "true")
    assert lab.value("SELECT count(*) FROM madpca.models") == 0


def test_workers_run_at_once_and_one_that_dies_is_named(lab):
    lab.table("base", correlated(ROWS, 2))
    lab.shard()
    nodes = lab.rows("SELECT * FROM citus_get_active_worker_nodes() ORDER BY 1, 2")[:2]
    workers = [psycopg.connect(make_conninfo(lab.dsn, host=host, port=port)) for host, port in nodes]
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    with ThreadPoolExecutor(1) as pool, workers[0], workers[1]:
        for worker in workers:  # holds up whoever reads a plan, and nothing before that
            worker.execute("SET LOCAL citus.enable_ddl_propagation = off")
            worker.execute(f"ALTER TYPE {quoted(SCHEMA)}._plan RENAME ATTRIBUTE fill TO held")
        fit = pool.submit(lab.db.fit, "m", "t")
        deadline = time.monotonic() + 30
        while not all(worker.execute(waiting).rowcount for worker in workers):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        workers[1].execute(f"SELECT pg_terminate_backend(pid, 5000) FROM ({waiting}) AS w")
        for worker in workers:
            worker.rollback()
        with pytest.raises(ERRORS, match="worker {}:{} failed".format(*nodes[1])):
            fit.result()
    assert lab.value("SELECT count(*) FROM madpca.models") == 0
