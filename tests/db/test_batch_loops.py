"""Using a borrowed connection inside a loop over score_batches."""

from contextlib import closing

import oracle
import psycopg
import pytest
from support import SCHEMA

import madpca


@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("leaves", [False, True])
def test_the_owner_can_write_inside_the_loop(lab, autocommit, leaves):
    lab.table("t", oracle.correlated(1200, 3))
    lab.run("CREATE TABLE log (n integer)")
    lab.db.fit("m", "t", exclude="id")
    with psycopg.connect(lab.dsn, autocommit=autocommit) as connection:
        db = madpca.connect(connection, SCHEMA)
        with closing(db.model("m").score_batches("t")) as batches:
            for batch in batches:
                assert not connection.lock.locked()  # or the next line would hang
                connection.execute("INSERT INTO log VALUES (%s)", [len(batch)])
                with pytest.raises(psycopg.ProgrammingError, match="commit"):
                    connection.commit()
                with pytest.raises(madpca.Error, match="score_batches"):
                    db.models()
                if leaves:
                    break
        assert len(db.model("m").scores("t")) == 1200
    assert lab.value("SELECT sum(n) FROM log") == (500 if leaves else 1200)
