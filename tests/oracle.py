"""What the answers should be, worked out without any of madpca's code."""

from typing import NamedTuple

import numpy as np


def correlated(rows, width, seed=0):
    """Well-conditioned data whose eigenvalues are distinct."""
    random = np.random.default_rng(seed)
    rotation = np.linalg.qr(random.normal(size=(width, width)))[0]
    return random.normal(size=(rows, width)) * np.linspace(3, 1, width) @ rotation + random.normal(size=width)


def centred(x):
    """In extended precision, and twice, so that the mean's own rounding is taken out too."""
    x = np.asarray(x, dtype=np.longdouble)
    x = x - x.mean(axis=0)
    return (x - x.mean(axis=0)).astype(float)


def covariance(x, ddof=1):
    c = centred(x).astype(np.longdouble)
    return np.array([[(a * b).sum() for b in c.T] for a in c.T], dtype=float) / (len(c) - ddof)


def assert_covariance(found, x, ddof=1):
    """The promised accuracy: 1e-11 of the two standard deviations."""
    expected = covariance(x, ddof)
    sd = np.sqrt(expected.diagonal())
    assert (np.abs(np.asarray(found) - expected) <= 1e-11 * np.outer(sd, sd)).all()


class Pca(NamedTuple):
    eigenvalues: np.ndarray
    components: np.ndarray
    scores: np.ndarray
    standardized: np.ndarray


def pca(x, *, center=True, scale=False, ddof=1):
    """An SVD of the data, with each component's largest entry positive."""
    z = centred(x) if center else np.asarray(x, dtype=float)
    if scale:
        z = z / np.sqrt((centred(x) ** 2).sum(axis=0) / (len(z) - ddof))
    _, singular_values, components = np.linalg.svd(z, full_matrices=False)
    largest = np.round(np.abs(components), 9).argmax(axis=1)
    components = components * np.sign(components[np.arange(len(components)), largest])[:, None]
    return Pca(singular_values**2 / (len(z) - ddof), components, z @ components.T, z)


def assert_model(model, x, **options):
    expected = pca(x, **options)
    k = model.n_components_
    np.testing.assert_allclose(model.explained_variance_, expected.eigenvalues[:k], rtol=1e-9)
    np.testing.assert_allclose(model.components_, expected.components[:k], atol=1e-8)
    np.testing.assert_allclose(
        model.explained_variance_ratio_, expected.eigenvalues[:k] / expected.eigenvalues.sum()
    )


def hard_columns(rows):
    random = np.random.default_rng(1)
    noise = random.normal(size=(rows, 12)) + random.normal(size=(rows, 1))
    steps = np.arange(rows)
    return np.column_stack(
        [
            1.7e12 + noise[:, 0],
            1e-150 * noise[:, 1],
            1e150 * noise[:, 2],
            np.sort(noise[:, 3]) * 1e3 - 1e9,
            steps * 0.1 + noise[:, 4],  # drifting
            np.where(steps == 0, 1e12, noise[:, 5]),  # one huge outlier, first
            np.where(steps < 100, 1e6, 0) + noise[:, 6],  # the first rows are not like the rest
            np.where(steps == rows - 1, np.nextafter(0.1, 1), 0.1),  # nearly constant
            np.where(steps < rows / 2, 0, 0.1),  # equal terms round the same way
            np.where(steps < rows / 2, 0, 1e-20 * noise[:, 7]),
            np.full(rows, 0.1),
        ]
    )
