"""The tuned values, by how each was chosen. `_ensemble/presets.py` has the members' own settings.

None was chosen on test rows. A constant that stands beside its code is a limit on time or memory,
a numerical guard, or a threshold that was set by reasoning.
"""

# By cross-validated CRPS on the training rows of the `ten` and `tuning` suites and other tables.
BIN_HEIGHT = 0.3  # of a quantile bin's feature. Below 1, a straight line is learned first
WAVE_HEIGHT, WAVE_FREQUENCIES = 0.3, (2.0, 4.0)  # of the periodic embeddings
CATEGORY_PRIOR_ROWS = 3.0  # a category's mean target is shrunk towards 0 as if by this many rows
WARP_TOLERANCE = 0.03  # in log likelihood a row, when a target's transform is chosen
WARP_TRIMMED = 0.025  # the share of y at each end that cannot sway that choice
HIDDEN_NOISE = 1.8  # the largest change to a hidden unit in training, as a share of its value
STACKING_PRIOR_ROWS = 5.0  # the stacking weights are shrunk to their prior as if by this many rows
# From this many held-out rows on, a member that shows under half its gain is dropped unfinished.
# That saves a third of the forests' time, for under 0.1% of CRPS.
EARLY_REJECTION_ROWS = 700
# A member with less of the median than this share must save so many times its `least_gain`. That
# costs no CRPS, and makes a model smaller and quicker to read.
IDLE_SHARE, IDLE_COST = 0.05, 2.5
# A Gaussian process expert's own rows, and the most that it learns from with its neighbours'.
EXPERT_ROWS, MOST_EXPERT_ROWS = 220, 900
# For the kernel's variances, the overall gain, each column's, each feature's, and the mixing
# matrix: the standard deviation of the prior, and Adam's rate.
KERNEL_PRIORS, KERNEL_RATES = (2.0, 2.0, 1.0, 2.0, 0.07), (0.22, 0.22, 0.15, 0.2, 0.03)

# Likewise, on the small tables alone. Normal priors of the Bayesian linear model, as (mean,
# standard deviation), on the logarithms of the noise variance, the signal variance, and each
# column's share in that.
NOISE_PRIOR, SIGNAL_PRIOR, RELEVANCE_PRIOR = (-2.0, 2.0), (-1.4, 2.5), (0.0, 1.4)

# By coverage on inner splits of the `ten` and `tuning` suites; `benchmarks.shrinkage` measures
# both. On a fresh row, the members' mean squared error is the ensemble's plus their variance.
VARIANCE_UNDERSTATEMENT = 1.4  # of that variance on a held-out row, which all but one trained on
MOST_AVERAGED_ERROR = 0.6  # members share the rest of their error, however much they disagree

# By coverage past a column's range, on twelve tables: f is rougher than the truth, by its noise.
CERTIFICATE_DISCOUNT = 0.3
# By the coverage of later rows, on nine tables in time order. One history says little of its own
# variances, and f has smoothed the rows' drift.
LEVEL_MARGIN, DRIFT_MARGIN = 1.5, 4.0

# By the false alarm rate on generated tables of 20 to 200 rows: how far the stand-ins of a row's
# neighbours lower its leave-one-out score.
STAND_IN_LEAKAGE = 1.2
# By ROC AUC on both suites of `benchmarks.shifts`, against the tests that rebuild rows. A stand-in
# moves by its neighbours' spread times the first over the root of the rows, or the second at most.
MASKING_NOISE, MOST_MASKING_NOISE = 2.5, 0.5
