"""Errors are short, suggest the name that was meant, and hint only at what the called function offers."""

import re

import oracle
import psycopg
import pytest

X = oracle.correlated(12, 2)


@pytest.fixture
def error_of(lab):
    lab.table("readings", X, ["pressure", "Humidity"])
    lab.run("SELECT madpca.fit('weather', 'readings'); SELECT madpca.export_madlib('weather', 'pc')")
    lab.run('CREATE VIEW broken AS SELECT id, pressure / (id - 5) AS pressure, "Humidity" FROM readings')
    lab.run(
        'CREATE VIEW gappy AS SELECT id, nullif(id % 4, 1) + nullif(id % 2, 0) AS pressure, "Humidity" FROM readings'
    )

    def error_of(call):
        with pytest.raises(psycopg.Error) as caught:
            lab.run(call if call.startswith("CALL") else f"SELECT madpca.{call}")
        return caught.value.diag

    return error_of


@pytest.mark.parametrize(
    "call",
    [
        "fit('m', 'broken')",
        "fit('m', 'readings', variance => 2)",
        "update('weather', 'broken')",
        "refit('weather', 'm', n_components => 9)",
        "moments('broken')",
        "apply('weather', 'broken', 'out')",
        "apply('weather', 'nowhere', 'out')",
        "inverse('weather', 'readings', 'out')",
        "project('weather', '{1}'::float8[])",
        "project('nothing', '{1}'::float8[])",
        "drop_model('nothing')",
        "import_model('{}')",
        "import_madlib('m', 'readings')",
        "pca_train('broken', 'out', 'id', 0.5)",
        "pca_project('broken', 'pc', 'out', 'id')",
        "covariance('broken', 'out')",
        "CALL madpca.apply_in_place('weather', 'nowhere', 's')",
    ],
)
def test_an_error_has_a_line_or_two_of_context(error_of, call):
    assert len(error_of(call).context.splitlines()) <= 2


def test_an_error_keeps_its_code_and_its_context_on_request(lab, error_of):
    short = error_of("fit('m', 'broken')")
    assert (short.sqlstate, short.message_detail, short.message_hint) == ("22012", None, None)
    lab.run("SELECT set_config('madpca' || '.debug', 'on', false)")
    assert "_query" in error_of("fit('m', 'broken')").context


@pytest.mark.parametrize(
    ("call", "meant"),
    [
        ("fit('m', 'readings', features => '{presure}')", '"pressure"'),
        ("fit('m', 'readings', exclude => '{humidity}')", '"Humidity"'),
        ("fit('m', 'raedings')", "readings"),
        ("fit('m', 'far')", "elsewhere.far"),
        ("fit('m', 'Mixed')", '"Mixed"'),
        ("apply('wether', 'readings', 'out')", '"weather"'),
        ("apply('weather', 'readings', 'out', keep => '{pres}')", '"pressure"'),
        ("fit('m', 'sixty', features => '{sensor_57_temperatur}')", '"sensor_57_temperature"'),
    ],
)
def test_a_misspelt_name_gets_a_suggestion(lab, error_of, call, meant):
    lab.run(f"CREATE TABLE sixty ({', '.join(f'sensor_{j}_temperature int' for j in range(60))})")
    lab.run(f'CREATE TABLE "Mixed" (); CREATE SCHEMA {lab.schema}_x; CREATE TABLE {lab.schema}_x.far ()')
    try:
        assert error_of(call).message_hint == f"Did you mean {meant.replace('elsewhere', lab.schema + '_x')}?"
    finally:
        lab.run(f"DROP SCHEMA {lab.schema}_x CASCADE")


def test_a_name_like_no_other_gets_the_list(error_of):
    assert (
        '"id", "pressure", "Humidity"' in error_of("fit('m', 'readings', features => '{zzz}')").message_hint
    )


@pytest.mark.parametrize(
    ("call", "offered"),
    [
        ("fit('m', 'gappy')", {"missing"}),
        ("moments('gappy')", {"missing"}),
        ("update('weather', 'gappy')", set()),
        ("moments('wide')", {"memory_mb"}),
        ("pca_train('wide', 'out', 'id', 2)", set()),
    ],
)
def test_a_hint_names_only_options_of_the_called_function(lab, error_of, call, offered):
    lab.run("CREATE VIEW wide AS SELECT id, array_fill(pressure, '{9000}') AS x FROM readings")
    assert set(re.findall("missing|memory_mb|solver|sample", error_of(call).message_hint)) == offered
