"""From rows to scores and back, in NumPy."""

from dataclasses import dataclass

import numpy as np

from madpca.db.session import Floats


@dataclass(frozen=True, eq=False)
class Projection:
    """One group's numbers, with the options that scores depend on."""

    mean: Floats
    mean_residual: Floats  # what rounding took from the mean; it matters at large offsets
    scale: Floats
    components: Floats
    eigenvalues: Floats
    center: bool
    whiten: bool
    fills_gaps: bool

    def standardize(self, values: Floats) -> Floats:
        z = values - self.mean - self.mean_residual if self.center else values
        if self.fills_gaps:
            z = np.where(np.isnan(z), 0 if self.center else self.mean, z)
        return z / self.scale

    def scores(self, values: Floats) -> Floats:
        z = self.standardize(values)
        scores = z @ self.components.T / self._units(len(self.components))
        # Some builds of BLAS skip a zero loading, and with it the gap.
        if (gaps := np.isnan(z)).any():
            scores[gaps.any(axis=1)] = np.nan
        return scores

    def reconstruct(self, scores: Floats) -> Floats:
        """From the scores of the first components."""
        k = scores.shape[1]
        values = (scores * self._units(k)) @ self.components[:k] * self.scale
        return values + self.mean_residual + self.mean if self.center else values

    def _units(self, k: int) -> Floats:
        return np.sqrt(self.eigenvalues[:k]) if self.whiten else np.ones(k)
