"""Made-up populations of rows, from which the coverage study draws its samples."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

_CLUSTER_VARIANCE = 0.5  # the share of the noise that a cluster's rows of one class have in common


@dataclass(frozen=True)
class Population:
    """How a sample is drawn. The truth has `classes` classes, or is a number if that is 0.

    A binary sample has `positives` of its `rows` on average, and at least one. `separation` is the
    distance between the classes, or the size of the signal, in standard deviations of the noise.
    """

    rows: int
    positives: int = 0
    separation: float = 1.5
    noise: str = "normal"  # or "skewed", "lognormal" or "tied"
    weighted: bool = False
    clusters: int = 0
    classes: int = 2

    def __str__(self) -> str:
        parts = [f"{self.rows:,} rows"]
        if self.classes == 2:
            parts = [f"{self.positives:,} positives of {self.rows:,}"]
        parts += [f"{self.classes} classes"] * (self.classes > 2)
        parts += [self.noise] * (self.noise != "normal") + ["weights"] * self.weighted
        return ", ".join(parts + [f"{self.clusters} clusters"] * bool(self.clusters))

    def enlarged(self, rows: int) -> "Population":
        """So many independent rows. Each on its own is distributed as in a small sample."""
        return replace(self, rows=rows, positives=self.positives * rows // self.rows, clusters=0)

    def draw(self, rng: np.random.Generator, systems: int = 1) -> "Sample":
        """A sample with the scores of some equally good `systems`, whose noise is correlated."""
        truth = self._truth(rng)
        cluster = None
        if self.clusters:
            sizes = rng.gamma(3, size=self.clusters)
            cluster = rng.choice(self.clusters, self.rows, p=sizes / sizes.sum())
        shape = (self.rows, self.classes) if self.classes > 2 else (self.rows,)

        def noise() -> np.ndarray:
            own = rng.normal(size=shape)
            if cluster is None:
                return own
            offsets = rng.normal(size=(self.clusters, max(self.classes, 1), *shape[1:]))
            shared = offsets[cluster, truth if self.classes else 0]
            return math.sqrt(_CLUSTER_VARIANCE) * shared + math.sqrt(1 - _CLUSTER_VARIANCE) * own

        common = noise()
        noises = [common] if systems == 1 else [(common + noise()) / math.sqrt(2) for _ in "ab"]
        # The weights differ by class, and are far from equal within each.
        weight = rng.lognormal(0, 0.8, self.rows) * (1 + 2 * (truth > 0)) if self.weighted else None
        return Sample(self, truth, [self._scores(truth, x) for x in noises], weight, cluster)

    def _truth(self, rng: np.random.Generator) -> np.ndarray:
        if not self.classes:
            return rng.normal(size=self.rows)
        if self.classes > 2:
            # The last class is five times as common as the first, and each has two rows or more.
            shares = np.linspace(1, 5, self.classes)
            drawn = rng.choice(self.classes, self.rows, p=shares / shares.sum())
            return (
                drawn if np.bincount(drawn, minlength=self.classes).min() > 1 else self._truth(rng)
            )
        drawn = (rng.random(self.rows) < self.positives / self.rows).astype(np.int8)
        return drawn if 0 < drawn.sum() < self.rows else self._truth(rng)

    def _scores(self, truth: np.ndarray, noise: np.ndarray) -> np.ndarray:
        if self.noise == "skewed":  # with the long tail of each class towards the other
            towards = np.where(truth == 1, -1, 1) if self.classes == 2 else 1
            noise = towards * (np.exp(noise / 2) - 1.133) / 0.604
        elif self.noise == "lognormal":
            noise = np.exp(noise)
        signal = np.eye(self.classes)[truth] if self.classes > 2 else truth
        scores = (
            self.separation * signal + noise if self.classes else truth + noise / self.separation
        )
        return np.round(scores) if self.noise == "tied" else scores


@dataclass(frozen=True)
class Sample:
    population: Population
    truth: np.ndarray
    scores: list[np.ndarray]
    weight: np.ndarray | None
    cluster: np.ndarray | None

    def inputs(self, form: str) -> list[Any]:
        """The truth, and each system's prediction in the `form` that a metric takes."""
        if form == "queries":  # the classes are the items, and the true one is relevant
            return [np.eye(self.population.classes, dtype=np.int8)[self.truth], *self.scores]
        return [self.truth, *(self._prediction(form, scores) for scores in self.scores)]

    def _prediction(self, form: str, scores: np.ndarray) -> np.ndarray:
        population = self.population
        if form in ("score", "value"):
            return scores
        if population.classes > 2:
            return scores.argmax(axis=1)
        # With normal noise, this is the true log-likelihood ratio.
        llr = population.separation * (scores - population.separation / 2)
        if form == "llr":
            return llr
        if form == "label":
            return (llr > 0).astype(np.int8)
        logit = llr + math.log(population.positives / (population.rows - population.positives))
        return 1 / (1 + np.exp(-logit * (2 if form == "overconfident" else 1)))


def identities(
    rng: np.random.Generator, people: int, each: int, width: int = 16
) -> tuple[np.ndarray, np.ndarray]:
    """Labels and embeddings. Some people vary more than others, and some look like everybody."""
    labels = np.repeat(np.arange(people), each)
    centres = rng.normal(size=(people, width)) + rng.exponential(0.3, (people, 1))
    spread = rng.uniform(0.4, 1.0, people) * (width / 16) ** 0.25
    noise = rng.normal(size=(labels.size, width)) * spread[labels, None]
    return labels, (centres[labels] + noise).astype(np.float32)
