"""A model away from its database: pickled, as a document, and in scikit-learn."""

import copy
import io
import pickle

import joblib
import numpy as np
import oracle
import pandas
import pytest
from numpy.testing import assert_allclose
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support import SCHEMA

import madpca

X = oracle.correlated(30, 3)


def through_joblib(model):
    file = io.BytesIO()
    joblib.dump(model, file)
    return joblib.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("name", ["m", None])
def test_a_copy_works_in_memory_and_holds_no_connection(lab, name, tmp_path):
    lab.table("t", X, g=("text", ["a", "b"] * 15))
    password = conninfo_to_dict(lab.dsn).get("password", "s3cr3t")
    with madpca.connect(make_conninfo(lab.dsn, password=password), SCHEMA) as db:
        model = db.fit(name, "t", group_by="g")
        assert copy.copy(model).database is db
        sent = pickle.dumps(model)
    assert password.encode() not in sent
    assert lab.connection.info.dbname.encode() not in sent
    for travelled in (pickle.loads(sent), copy.deepcopy(model), through_joblib(model)):
        group = travelled.group(g="b")
        assert_allclose(group.transform(X[1::2]), oracle.pca(X[1::2]).scores)
        assert repr(travelled) == repr(model)
        for call in (travelled.to_json, group.variance, lambda m=travelled: m.apply("t", "out")):
            with pytest.raises(madpca.Error, match=r"no database.*\nHINT: .*(model\('m'\)|original)"):
                call()
    assert "<table" in group._repr_html_()


def test_an_unstored_model_exports_whole(lab):
    lab.table("t", X, g=("text", ["a"] * 29 + ["b"]))
    lab.table("more", X[:5], g=("text", ["b"] * 5))
    document = lab.db.fit(None, "t", group_by="g", scale=True, n_components=2).to_json()
    assert lab.db.models() == []
    imported = lab.db.import_model(document, "m")
    oracle.assert_model(imported, X[:29], scale=True)
    oracle.assert_model(imported.update("more").group(g="b"), X[[29, 0, 1, 2, 3, 4]], scale=True)


def test_relations_have_the_columns_of_sql(lab):
    lab.table("t", X)
    model = lab.db.fit("m", "t")
    for relation in ("variance", "loadings", "features"):
        assert ["model", "group_key", *getattr(model, relation)().columns] == lab.columns(
            f"madpca.{relation}"
        )
    assert [row["position"] for row in model.loadings()] == [1, 2, 3] * 3


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": True, "n_components": 2},
        {"scale": True, "whiten": True, "ddof": 0},
        {"center": False, "scale": True, "variance": 0.7},
        {"center": False, "missing": "mean", "whiten": True},
        {"missing": "mean", "scale": True, "variance": 1.0},
    ],
    ids=str,
)
def test_a_clone_fits_with_the_models_options(lab, options):
    x = np.column_stack([X, X[:, 0] - X[:, 1]])
    x[4, 2] = np.nan
    lab.table("t", x, as_array=True)
    model = lab.db.fit(None, "t", **options)
    used = (
        np.where(np.isnan(x), np.nanmean(x, axis=0), x) if "missing" in options else np.delete(x, 4, axis=0)
    )
    expected = oracle.pca(used, **{k: v for k, v in options.items() if k in ("center", "scale", "ddof")})
    k = min(model.n_components_, 3)
    exported = pickle.loads(pickle.dumps(model.to_sklearn()))
    for pipeline in (exported, clone(exported).fit(x)):
        assert pipeline[-1].n_components_ == model.n_components_
        assert_allclose(pipeline[-1].explained_variance_[:k], expected.eigenvalues[:k])
        scores = pipeline.transform(x)
        assert_allclose(scores, model.transform(x), atol=1e-10)
        assert_allclose(pipeline.inverse_transform(scores), model.inverse_transform(scores))
        if k == 3:
            assert_allclose(pipeline.inverse_transform(pipeline.transform(used)), used)


def test_a_clone_takes_rounding_for_a_constant(lab):
    x = [(1, 0.3), (2, 0.1 + 0.2), (4, 0.3), (7, 0.1 + 0.2)]
    lab.table("t", x, as_array=True)
    pipeline = clone(lab.db.fit(None, "t", scale=True).to_sklearn()).fit(x)
    assert_allclose(pipeline[-1].explained_variance_, [1, 0])


def test_searches_and_cross_validation(lab):
    lab.table("t", X)
    pipeline, peer = lab.db.fit(None, "t", n_components=2).to_sklearn(), make_pipeline(PCA(2))
    frame, y = pandas.DataFrame(X, columns=["x1", "x2", "x3"]), X @ [1, 2, 3]
    assert_allclose(cross_val_score(pipeline, frame), cross_val_score(peer, frame))
    grid = {"pipeline__pca__n_components": [1, 2]}
    ours, theirs = (
        GridSearchCV(make_pipeline(step, LinearRegression()), grid).fit(frame, y) for step in (pipeline, peer)
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert list(pipeline.set_output(transform="pandas").transform(frame)) == ["pca0", "pca1"]
    with pytest.raises(ValueError, match="same order"):
        pipeline.transform(frame[["x2", "x1", "x3"]])
    with pytest.raises(ValueError, match="1 of 30 rows have a missing value"):
        clone(pipeline).set_params(pca__missing="error").fit(frame.mask(frame == X[0, 0]))
    check_estimator(clone(pipeline[-1]), on_skip=None)
