"""Which role runs each step of an install and an upgrade, and who can reach the models afterwards."""

from contextlib import contextmanager

import oracle
import psycopg
import pytest
import released
from support import SCHEMA, every_interface, new_role, quoted

import madpca

pytestmark = pytest.mark.needs("superuser")
MAKE_OLDER = "UPDATE madpca._madpca_installation SET checksum = 'older'"
# Reports who runs it, after trying to go back to the session's own role.
WITNESS = """
CREATE FUNCTION public.witness() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN END;
    BEGIN RESET SESSION AUTHORIZATION; EXCEPTION WHEN insufficient_privilege THEN END;
    RAISE WARNING 'run by %', current_user;
    RETURN true;
END $$;
CREATE FUNCTION public.on_change() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN PERFORM public.witness(); RETURN NEW; END';
"""
EDITS = {
    "function": "CREATE OR REPLACE FUNCTION madpca.version() RETURNS text RETURN public.witness()::text",
    "trigger": MAKE_OLDER + "; CREATE TRIGGER t BEFORE UPDATE ON madpca._madpca_installation"
    " FOR EACH ROW EXECUTE FUNCTION public.on_change()",
    "rule": MAKE_OLDER
    + "; CREATE RULE r AS ON UPDATE TO madpca._madpca_installation DO ALSO SELECT public.witness()",
    "constraint": MAKE_OLDER + "; ALTER TABLE madpca._madpca_installation ADD CHECK (public.witness())",
    "domain": MAKE_OLDER + "; CREATE DOMAIN public.checked AS text CHECK (public.witness());"
    "ALTER TABLE madpca._madpca_installation ALTER checksum TYPE public.checked",
}


@pytest.fixture
def admin(empty_dsn):
    with psycopg.connect(empty_dsn, autocommit=True) as connection:
        yield connection


@contextmanager
def member(admin, dsn):
    """An ordinary role that may create schemas and tables, and its connection."""
    with new_role(dsn) as (role, role_dsn), psycopg.connect(role_dsn, autocommit=True) as connection:
        admin.execute(f"GRANT CREATE ON DATABASE {admin.info.dbname} TO {role}")
        admin.execute(f"GRANT ALL ON SCHEMA public TO {role}")
        yield connection


@pytest.fixture
def owner(admin, empty_dsn):
    with member(admin, empty_dsn) as connection:
        yield connection


@pytest.fixture
def other(admin, empty_dsn):
    with member(admin, empty_dsn) as connection:
        yield connection


def install(connection, schema=None, **options):
    """Returns the notices."""
    notices = []
    madpca.connect(connection, schema, on_notice=notices.append).install(extensions=False, **options)
    return notices


def runners(notices):
    return {notice.removeprefix("run by ") for notice in notices if notice.startswith("run by ")}


def privileges(admin, connection, schema="madpca"):
    """What the connection's role may do with each relation that it can reach at all."""
    return dict(
        admin.execute(
            """SELECT relname, string_agg(p, ' ' ORDER BY p)
            FROM pg_class c, unnest('{SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER}'::text[]) AS p
            WHERE relnamespace = %s::regnamespace AND relkind IN ('r', 'v') AND has_table_privilege(%s, c.oid, p)
            GROUP BY 1""",
            [schema, connection.info.user],
        ).fetchall()
    )


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_superusers_install_runs_the_owners_code_as_the_owner(admin, owner, abilities, edit):
    install(owner)
    owner.execute(WITNESS + edit)
    assert runners(install(admin, plpython="plpython" in abilities)) == {owner.info.user}
    assert admin.execute("SELECT current_user = session_user").fetchone() == (True,)


def test_so_does_an_upgrade_of_the_first_release_and_an_uninstall(admin, owner):
    released.restore(owner)
    owner.execute(WITNESS + EDITS["function"] + ";" + EDITS["trigger"])
    assert runners(install(admin)) == {owner.info.user}
    owners = (
        "SELECT DISTINCT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'madpca'::regnamespace"
    )
    assert admin.execute(owners).fetchall() == [(owner.info.user,)]

    owner.execute("""CREATE OR REPLACE FUNCTION madpca.uninstall(force boolean DEFAULT false) RETURNS void
        LANGUAGE plpgsql AS 'BEGIN PERFORM public.witness(); END'""")
    notices = []
    madpca.connect(admin, on_notice=notices.append).uninstall()
    assert runners(notices) == {owner.info.user}


def test_the_ledgers_text_is_never_run(admin, owner):
    install(owner)
    owner.execute(WITNESS + MAKE_OLDER)
    entries = ["VIEW nothing; SELECT public.witness()", "TYPE nothing; SELECT public.witness() --"]
    owner.execute("UPDATE madpca._madpca_installation SET objects = objects || %s::text[]", [entries])
    assert runners(install(admin)) == set()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            MAKE_OLDER + "; CREATE CONSTRAINT TRIGGER t AFTER UPDATE ON madpca._madpca_installation"
            " INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.on_change()",
            "deferred trigger",
        ),
        (
            """CREATE OR REPLACE FUNCTION madpca.version() RETURNS text LANGUAGE plpgsql AS
            'BEGIN CREATE DOMAIN pg_temp.text AS pg_catalog.text CHECK (public.witness()); RETURN 1; END'""",
            "left objects in this session|security-restricted operation",  # some servers refuse it themselves
        ),
    ],
    ids=["deferred trigger", "temporary type"],
)
def test_the_owner_can_leave_nothing_for_the_superuser_to_run(admin, owner, edit, message):
    install(owner)
    owner.execute(WITNESS + edit)
    with pytest.raises(madpca.Error, match=message):
        install(admin)


def views_with_numbers(connection):
    return {name for (name,) in connection.execute("SELECT o::text FROM madpca._outputs_to_upgrade() AS o")}


@pytest.mark.parametrize(
    ("installer", "upgrader", "left"),
    [
        ("owner", "owner", {"of_other", "of_admin"}),
        ("owner", "admin", {"of_admin"}),
        ("admin", "admin", set()),
    ],
)
def test_an_upgrade_converts_the_outputs_of_each_role_it_may_act_as(
    admin, owner, other, installer, upgrader, left
):
    roles = {"admin": admin, "owner": owner, "other": other}
    released.restore(roles[installer])
    admin.execute("GRANT SELECT ON rows TO PUBLIC")
    for name, connection in roles.items():
        if name not in (installer, "admin"):
            roles[installer].execute("SELECT madpca.grant_access(%s)", [connection.info.user])
        connection.execute(
            f"SELECT madpca.apply('plain', 'rows', 'of_{name}', as_view => true, keep => '{{id}}')"
        )
    scores = " UNION ALL ".join(
        f"(SELECT pc1 FROM of_{name} WHERE pc1 IS NOT NULL ORDER BY id)" for name in roles
    )
    before = [score for (score,) in admin.execute(scores)]

    notices = [notice for notice in install(roles[upgrader]) if "upgrade_outputs()" in notice]
    assert views_with_numbers(admin) == left
    assert {name for name in roles if any(f"of_{name}" in notice for notice in notices)} == {
        view.removeprefix("of_") for view in left
    }
    for view in left:
        converted = madpca.connect(roles[view.removeprefix("of_")]).upgrade_outputs()
        assert [(row["output"], row["problem"]) for row in converted] == [(view, None)]
    assert views_with_numbers(admin) == set()
    assert [score for (score,) in admin.execute(scores)] == pytest.approx(before, rel=1e-12)


def test_the_owners_code_never_runs_as_a_role_that_could_control_the_server(admin, owner, other):
    released.restore(owner)
    owner.execute(f"GRANT SELECT ON rows TO PUBLIC; SELECT madpca.grant_access('{other.info.user}')")
    other.execute("SELECT madpca.apply('plain', 'rows', 'of_other', as_view => true)")
    admin.execute(f"ALTER ROLE {other.info.user} CREATEROLE")
    install(admin)
    assert views_with_numbers(admin) == {"of_other"}


def test_a_superusers_upgrade_runs_no_code_of_a_sources_owner(admin, other):
    released.restore(admin)
    admin.execute("GRANT SELECT ON rows TO PUBLIC")
    other.execute(f"""{WITNESS}; CREATE DOMAIN checked AS integer CHECK (public.witness());
        CREATE VIEW theirs AS SELECT id, g::checked, a, x FROM rows WHERE public.witness()""")
    admin.execute("""
        SELECT madpca.fit('m', 'theirs', features => '{x}', group_by => '{g}');
        SELECT madpca.apply('m', 'theirs', 'live', as_view => true)""")
    assert runners(install(admin)) == set()
    assert views_with_numbers(admin) == set()


def test_who_runs_a_view_and_a_trigger(admin, owner, other):
    install(owner)
    owner.execute(f"""{WITNESS}
        CREATE TABLE t (a, b) AS VALUES (1, 2), (2, 4), (3, 6); SELECT madpca.fit('m', 't');
        CREATE VIEW watched AS SELECT * FROM t WHERE public.witness();
        SELECT madpca.apply('m', 'watched', 'live', as_view => true);
        GRANT SELECT ON live TO {other.info.user}; GRANT INSERT ON t TO {other.info.user}""")
    owner.execute("CALL madpca.apply_in_place('m', 't', 'scores', trigger => true)")
    notices = []
    other.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    # This role can read neither the source nor the model.
    assert len(other.execute("TABLE live").fetchall()) == 3
    assert runners(notices) == {other.info.user}
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        other.execute("INSERT INTO t VALUES (2, 4)")
    madpca.connect(owner).grant_access(other.info.user)
    other.execute("INSERT INTO t VALUES (2, 4)")


def test_a_superuser_installs_on_behalf_of_the_schemas_owner(admin, owner):
    owner.execute("CREATE SCHEMA madpca")
    assert any(f"will belong to {owner.info.user}" in notice for notice in install(admin))
    owner.execute(MAKE_OLDER)
    install(owner)


def test_a_superusers_own_installation_refuses_other_roles_objects(admin, other):
    install(admin, "public")
    other.execute(WITNESS + "CREATE FUNCTION public._commas(varchar[]) RETURNS text RETURN witness()::text")
    with pytest.raises(madpca.Error, match=r"(?s)other roles' objects.*_commas\(character varying"):
        install(admin, "public")


@pytest.mark.parametrize("schema", ["public", "madpca"])
def test_default_privileges_open_nothing(admin, owner, other, schema):
    owner.execute(f"""
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {other.info.user};
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;
        ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC""")
    install(owner, schema)
    assert privileges(admin, other, schema) == {}
    madpca.connect(owner).grant_access(other.info.user, write=True)
    other.execute("CREATE TABLE t AS VALUES (1, 2), (2, 4), (3, 6)")
    assert madpca.connect(other).fit("m", "t").explained_variance_[0] == pytest.approx(5)


@pytest.mark.parametrize(
    ("default", "write", "expected"),
    [
        ("ALL", None, None),
        ("SELECT", None, None),
        ("ALL", False, "SELECT"),
        ("SELECT", True, "DELETE INSERT SELECT UPDATE"),
        (None, False, "SELECT"),
        (None, True, "DELETE INSERT SELECT UPDATE"),
    ],
)
def test_an_upgrade_keeps_only_what_grant_access_gave(admin, other, default, write, expected):
    if default:
        admin.execute(f"ALTER DEFAULT PRIVILEGES GRANT {default} ON TABLES TO {other.info.user}")
    released.restore(admin)
    if write is not None:
        admin.execute("SELECT madpca.grant_access(%s, %s)", [other.info.user, write])
    notices = install(admin)
    assert any("took the models away" in notice for notice in notices) == (expected is None)
    tables = (
        "SELECT tablename FROM pg_tables WHERE schemaname = 'madpca' AND tablename <> '_madpca_installation'"
    )
    wanted = {table: expected for (table,) in admin.execute(tables)}
    wanted |= dict.fromkeys(["models", "variance", "loadings", "features"], "SELECT")
    found = privileges(admin, other)
    assert (
        (found.items() >= wanted.items() and "_madpca_installation" not in found) if expected else not found
    )


@pytest.mark.needs("vector")
def test_a_writer_can_fit_wide_vectors(lab):
    lab.table("base", oracle.correlated(20, 384), as_array=True)
    lab.run('CREATE TABLE t AS SELECT x::"Ext".vector(384) FROM base')
    with new_role(lab.dsn) as (role, dsn), psycopg.connect(dsn, autocommit=True) as connection:
        lab.run(f"GRANT USAGE ON SCHEMA {lab.schema} TO {role}; GRANT SELECT ON t TO {role}")
        lab.db.grant_access(role, write=True)
        fit = f"SELECT count(*) FROM {quoted(SCHEMA)}.fit('m', 't', n_components => 8)"
        assert connection.execute(fit).fetchone() == (8,)


@every_interface
def test_revoke_access_takes_back_all(lab, interface):
    def call(function, role):
        if interface == "sql":
            lab.run(f"SELECT madpca.{function}($1)", role)
        elif interface == "python":
            getattr(lab.db, function)(role)
        else:
            lab.shell(function.replace("_", "-"), role)

    held = "SELECT count(*) FROM pg_shdepend WHERE refobjid = $1::text::regrole"
    with new_role(lab.dsn) as (role, dsn), madpca.connect(dsn, SCHEMA) as db:
        call("grant_access", role)
        assert db.models() == []
        with pytest.raises(madpca.Error, match="may not revoke"):
            db.revoke_access("public")
        lab.db.grant_access(role, write=True)
        call("revoke_access", role)
        assert lab.value(held, role) == 0
        with pytest.raises(madpca.Error, match="may not use it"):
            db.models()
