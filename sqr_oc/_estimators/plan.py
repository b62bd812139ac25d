"""One training run: how its rows are split, and the way from them to calibrated outputs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sqr_oc._calibration.held_out import Held
from sqr_oc._calibration.output import Calibrated
from sqr_oc._data.clusters import Clusters
from sqr_oc._data.columns import Columns
from sqr_oc._data.copies import Identities, Seen, identify
from sqr_oc._data.dataset import Dataset
from sqr_oc._data.groups import GroupKeys
from sqr_oc._data.roles import with_roles
from sqr_oc._data.splits import Splits, make_splits
from sqr_oc._estimators.config import Config
from sqr_oc._estimators.fitted import Fitted, Progress
from sqr_oc._familiarity.familiarity import Familiarity
from sqr_oc._features.encoder import Encoder
from sqr_oc._features.rows import Rows
from sqr_oc._features.screening import screened
from sqr_oc._features.shards import Shards
from sqr_oc._models.blend import network_of
from sqr_oc._models.protocol import Learned
from sqr_oc._models.stacking import stacked
from sqr_oc._models.trial import Trial
from sqr_oc._support.schedule import Schedule
from sqr_oc._targets.coding import Coded, TargetCoding, encode_all
from sqr_oc._targets.families import Family
from sqr_oc._torch.settings import count_members
from sqr_oc._uncertainty.context import Context
from sqr_oc._uncertainty.model import Uncertainty

# A first batch with fewer rows could leave a member none to hold out, if split by keys alone.
_LEAST_BATCH = 100
_NETWORK_SHARE = 0.55  # of the time to learn in, if other members follow


@dataclass
class Plan:
    """What to learn from which rows. Everything else is worked out on first use."""

    config: Config
    data: Dataset
    targets: list[TargetCoding]
    seed: int
    batch: bool = False  # whether this is a call of `partial_fit`
    start: Fitted | None = None  # the fit that training resumes from
    shards: Shards | None = None  # the whole table, if `data` is a sample of a Dask one
    clusters: Clusters = field(default_factory=Clusters)

    @property
    def earlier(self) -> Fitted | None:
        """The fit whose rows these add to."""
        return self.start if self.batch else None

    @cached_property
    def family(self) -> Family | None:
        """The link through which the targets are learned, unless it is by their quantiles."""
        return self.config.task.family(self.data, self.targets)

    @property
    def n_outputs(self) -> int:
        """All classes share one model, and each other target has its own."""
        return 1 if self.family else len(self.targets)

    @cached_property
    def coded(self) -> Coded:
        """The targets as the models see them."""
        return encode_all(self.targets, self.data.Y, self.data.censored)

    @cached_property
    def identities(self) -> Identities:
        """What tells a row from its copies."""
        return identify(self.data.columns, self.data.cells, self.coded.middle)

    @cached_property
    def originals(self) -> np.ndarray:
        """Flags one row of each set of copies."""
        return self.identities.originals()

    @cached_property
    def new(self) -> np.ndarray:
        """Flags the rows that no earlier batch had."""
        seen = self.earlier.progress.seen if self.earlier else Seen()
        return ~seen.repeats(self.identities)

    @cached_property
    def n_rows(self) -> int:
        """The training rows, without copies."""
        unsampled = len(self.shards.Y) - len(self.data.Y) if self.shards else 0
        return int(self.originals[self.data.training].sum()) + unsampled

    @cached_property
    def n_units(self) -> int:
        """The groups, or else the rows."""
        groups = self.data.dependence.groups
        return self.n_rows if groups is None else len(np.unique(groups))

    @cached_property
    def n_members(self) -> int:
        """The size of each target's ensemble."""
        if self.start:
            return self.start.progress.n_members
        return count_members(self.config.n_members, self.n_units, self.n_outputs)

    @cached_property
    def splits(self) -> Splits:
        """Which rows may judge what."""
        splits = make_splits(
            self.identities.keys,
            self.data.dependence,
            self.n_members,
            self.config.validation_fraction,
            self.seed,
            by_key=self.batch and (self.n_units >= _LEAST_BATCH or bool(self.start)),
        )
        splits = self.config.task.splits(splits)
        return splits.without(self.data.outliers.flags) if self.data.outliers else splits

    @cached_property
    def progress(self) -> Progress:
        """What a later call must know."""
        data, before = self.data, self.earlier.progress if self.earlier else None
        seen = before.seen if before else Seen()
        if self.batch or self.config.store_rows:
            seen = seen.plus(self.identities.keys[data.training])
        return Progress(
            self.seed,
            self.n_rows + (before.n_seen if before else 0),
            self.config.architecture,
            self.n_members,
            seen,
            grouped=data.dependence.ranks is not None,
            in_blocks=data.dependence.groups is not None and data.dependence.ranks is None,
            weighted=bool(
                np.ptp(data.given_weights[data.training]) or (before and before.weighted)
            ),
            refitted=self.splits.refit,
            censored=bool(data.censored.any() or (before and before.censored)),
        )

    @cached_property
    def rng(self) -> np.random.Generator:
        """The source of all randomness after the splits."""
        return np.random.default_rng([self.seed, self.progress.n_seen])

    @cached_property
    def columns(self) -> Columns:
        """The columns, with what the splits and the target say of them."""
        data, coded = self.data, self.coded.middle
        if self.start:
            return data.columns
        columns = with_roles(data.columns, data.cells, coded[:, 0], self.splits, self.originals)
        own = self.originals[data.training]
        rows = data.training if own.all() else np.flatnonzero(own)
        stated, rng = data.dependence, np.random.default_rng(self.seed)
        same = not stated.declared or (stated.times is not None and stated.groups is None)
        fewest = self.config.fewest_rows
        return screened(columns, data.cells[rows], coded[rows], rng, same_units=same, fewest=fewest)

    @cached_property
    def keys(self) -> GroupKeys | None:
        """What tells the known groups from new ones. Copies of a row count once."""
        if self.clusters.group is None:
            return None
        cells = self.data.cells if self.originals.all() else self.data.cells[self.originals]
        return GroupKeys.of(self.columns, cells, self.clusters.group, self.config.fewest_rows)

    def encode(self, derived: np.ndarray | None = None) -> Rows:
        """The rows with their encoders fitted. `derived` is what was worked out from X itself."""
        data, coded = self.data, self.coded
        if self.earlier:
            encoder = self.earlier.encoder
        else:
            reach, base = self.config.task.reach, self.config.base_estimator is not None
            like = self.start.encoder if self.start else None
            encoder = Encoder.fit(self.columns, data.cells, coded.middle, reach, base, like)
        rows = Rows(encoder, data.cells, coded, data.weights, self.targets, derived)
        if self.shards:
            return self.shards.encode(rows, self.identities.coarse)
        return rows.cross_fit(self.splits, self.new)

    def learn(self, rows: Rows, schedule: Schedule) -> list[Learned]:
        """Each target's network, and then its blend."""
        from sqr_oc._torch.learner import NetworkLearner

        growth, members = self.config.preset(self.n_outputs, self.batch)
        sizes = self.n_members, self.n_rows, self.progress.n_seen
        if not (self.batch or self.shards):  # no batch or shard sees the whole table
            rows = self.config.task.weighted(rows, self.splits, np.random.default_rng(self.seed))
        first = schedule.share(_NETWORK_SHARE if members else 1)
        learner = NetworkLearner(self.config, *sizes, self.shards, growth, self.family, first)
        start = self.start and [network_of(output.model) for output in self.start.outputs]
        networks = learner.fit(rows, self.splits, self.rng, start)
        if not (members and any(len(split.held) for split in self.splits.held_out)):
            return networks

        def blended(j: int, rng: np.random.Generator) -> Learned:
            own = rows if self.family else rows.select_target(j)
            time = schedule.share(1 / (len(networks) - j))
            given = learner, rng, self.family, time, self.config.fewest_rows
            return stacked(Trial(own, self.splits, networks[j], *given), members)

        return [*map(blended, range(len(networks)), self.rng.spawn(len(networks)))]

    def calibrate(
        self, rows: Rows, j: int, learned: Learned, familiarity: Familiarity
    ) -> Calibrated:
        """Output j: the terms of its uncertainty, and then its calibration."""
        task, rows = self.config.task, rows if self.family else rows.select_target(j)
        earlier = self.earlier.outputs[j] if self.earlier else None
        before = earlier and earlier.predictor.uncertainty
        context = Context(
            learned,
            rows,
            self.splits,
            *task.latent(learned.model, rows.codings, self.family),
            self.identities.keys,
            self.keys,
            self.clusters.time,
            familiarity,
            self.rng,
            self.batch,
            before.terms if before else (),
        )
        held = Held(
            learned,
            rows,
            self.splits,
            Uncertainty.fit(context, before),
            context.effect,
            self.data.censored[:, j],
            self.data.outliers.of(j) if self.data.outliers else None,
            self.progress.n_seen,
            earlier.predictor.steps if earlier else [],
            self.rng,
        )
        return task.calibrated(held, earlier, self.config.calibrate)
