"""The largest sizes that are taken. `docs/reference.md` lists them for users."""

CLASSES = 10**8
MATRIX_CLASSES = 1 << 16  # where there is a cell for each pair of classes
GROUPS = 10**8
BINS = 10**8
DRAWN_BINS = 10**6
RESAMPLES = 10**7
CUTOFFS = 10**4  # values of k in one metric
RANK = 10**18
POSITIVE_PAIRS = 10**8
PAIRED_ROWS = 2 * 10**9  # for Kendall's tau and Harrell's C; a sort packs two places into an int64
CLUSTER_SIZES = 1 << 14  # the distinct ones in one labelling, for adjusted mutual information
SPARSE_CELLS = 10**9  # of a sparse matrix of points, which is made dense
FUSED_SYSTEMS = 100
DEMO_UTTERANCES = 1 << 28
DIGITS = 1000
BETA = 1e150  # its square must be finite
LEAST_TOTAL_WEIGHT = 1e-305  # below it, weighted terms are denormal, and lose their digits
TOTAL_WEIGHT = 1e305  # formulas add a few totals, or one for each column
INTERVAL_WEIGHT = 1e140  # and its inverse; an interval takes the squares of the weights
