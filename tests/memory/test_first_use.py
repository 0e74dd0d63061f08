"""What a new user is likely to try, and what they are told."""

import numpy as np
import oracle
import pandas as pd
import psycopg
import pytest
import sqlalchemy as sa
from cyclopts import CycloptsError
from sqlalchemy import orm
from support import SCHEMA

import madpca
from madpca.cli import app

X = oracle.correlated(30, 3)
FRAME = pd.DataFrame(X, columns=list("abc"))


def test_mapped_objects_are_read_by_the_names_of_their_columns(lab):
    class Base(orm.DeclarativeBase):
        pass

    class Row(Base):
        __tablename__ = "t"
        id = sa.Column(sa.Integer, primary_key=True)
        first = sa.Column("A col", sa.Double)
        c = sa.Column("b", sa.Double)
        b = sa.Column("c", sa.Double)

    lab.table("t", X, ["A col", "b", "c"])
    model = lab.db.fit("m", "t", exclude="id")
    engine = sa.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(lab.dsn), poolclass=sa.NullPool
    )
    with orm.Session(engine) as session:
        for read in (session.execute, session.scalars):
            np.testing.assert_allclose(
                model.transform(read(sa.select(Row).order_by(Row.id))), model.transform(X)
            )


@pytest.mark.parametrize(
    "command",
    [
        "fit m t --n-components 0.9",
        "fit m t --ddof 0.5",
        "show m --n-features 1.5",
        "recall m t --n-components 1 2.5",
        "pca-train t out id --k 0.9",
    ],
)
def test_integer_options_are_not_rounded(lab, command):
    with pytest.raises(CycloptsError, match="whole number"):
        lab.shell(*command.split())


def test_mistakes_in_python_name_the_way_out(lab):
    lab.db.load(FRAME, "t")
    model = lab.db.fit("m", "t", n_components=2)
    for call, message in [
        (lambda: lab.db.fit("z", FRAME), r"db\.load"),
        (lambda: model.scores(FRAME), "transform"),
        (lambda: lab.db.load("name", FRAME), "data frame first"),
        (lambda: model.group("a"), "names its columns"),
        (lambda: model.apply("t", "out", n_components=0.9), "whole number"),
        (lambda: model.inverse_transform({"pc1": 1, "pc2": 1, "pc3": 50}), "2 components.*pc3"),
    ]:
        with pytest.raises(madpca.InputError, match=message):
            call()


def test_mistakes_in_the_shell_name_the_way_out(lab, tmp_path, capsys):
    file = tmp_path / "t.csv"
    for text, hint in [(",a\n0,1\n", "index=False"), ("a;b\n1,5;2\n", "--delimiter")]:
        file.write_text(text)
        with pytest.raises(madpca.InputError, match=hint):
            lab.shell("load", file, "u")
    for source in ("penguins.csv", "data/penguins.csv"):
        with pytest.raises(madpca.NotFoundError, match="madpca load"):
            lab.shell("fit", "m", source)
    file.write_text("a;b\n1;2\n")
    lab.db.load(FRAME.assign(g="x"), "t")
    lab.db.fit("m", "t", group_by="g")
    for command, warning in [
        (["load", str(file), "u"], "--delimiter"),
        (["project", "m", "1", "2", "3", "--group-key", '{"g": "y"}'], "no group"),
    ]:
        app([*command, "--dsn", lab.dsn, "--schema", SCHEMA], exit_on_error=False)
        assert warning in capsys.readouterr().err
