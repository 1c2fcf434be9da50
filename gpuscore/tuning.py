"""The constants that were chosen by simulation and on real studies. docs/calibration.md has what they give."""

# ---- Scores and error rates. ν is the residual degrees of freedom.

#: Weights come in by degrees between these ratios of the largest sample variance to the smallest. Below the first,
#: permuting does no harm.
UNEQUAL_NOISE = 1.25, 1.75
#: The least ν at which the residuals can stand in for a gene's noise, as the second null needs.
SECOND_NULL_DOF = 8
#: The second null divides each residual by (1 − leverage) to this power. 1/2 would restore its variance; the rest
#: makes up for the tails that a few residuals cannot show.
LEVERAGE_POWER = 3
#: Cluster scoring divides each gene by its spread to the power ν/(ν + this).
SCALING_DOF = 10
#: For counts, the trend says as much of a gene's spread as so many residuals do, so s0 is the median s times this/ν.
TREND_DOF = 4
#: A cluster raises a gene's score by a factor of at most 1 + ν/(ν + this).
LIFT_DOF = 20
#: The residual correlation that m genes reach by being chosen, times √(mν): by a tree, and by k-means and the like.
TREE_COHESION, LEARNED_COHESION = 5, 15
#: A set was learned from the matrix if its median member fits it better than this share of all genes do.
LEARNED_FIT = 0.8
#: A winner keeps its whole score if the genes that it owns reach this share of it.
OWN_SHARE = 0.9

# ---- Preparation

#: Values are unlogged if log sd rises with log mean at this slope, from the genes between the 50th and the 90th
#: percentile to those above, and the mean rises by this factor. On real logarithms that factor is at most 1.4.
MIN_UNLOGGED_SLOPE, MIN_UNLOGGED_RANGE = 0.65, 1.55
#: No logarithm of a measurement is larger.
MAX_LOGARITHM = 100
#: In genes with zeros, the coefficient of variation of counts is above this, and that of intensities below. The
#: abundant genes' coefficient sets the threshold within the range.
COUNT_CV_RANGE = 0.4, 0.55
#: Zeros among logarithms are missing values if the other values begin this many standard deviations above them.
MIN_SDS_ABOVE_ZERO = 5
#: With fewer reads than this on average, a logarithm's bias depends on the depth.
MIN_MEAN_COUNT = 5
#: Counts are sparse if even the genes with enough reads have this fraction of zeros.
SPARSE_ZERO_FRACTION = 0.2
#: They are also sparse if those genes hold less than this fraction of the reads. In real dense counts it is over 0.85.
MIN_RETAINED_READS = 0.6
#: A sparse gene must be nonzero in a tenth of the samples, or in this many if that is fewer.
MIN_NONZERO_COUNT = 10
#: The binomial tail probabilities below which a gene's censored fit starts without random dropout, and ends so.
DROPOUT_ALPHAS = 1e-2, 1e-6
#: The max quantile of a sample's values at which the estimate of its detection limit starts.
DETECTION_QUANTILE = 0.05
#: Degrees of freedom of the prior that shrinks a gene's variance to the median, in the censored fit.
CENSORING_PRIOR_DOF = 4
#: Below this mean block size, a mean per block biases the censored fit (incidental parameters).
MIN_CENSORING_BLOCK_SIZE = 5
#: A gene's missing values get weight zero if their mean probability of being below the detection limit is lower.
MIN_CENSORING_PROBABILITY = 0.05
#: With a larger ratio between the classes' size factors, intensities may come from a pull-down.
MAX_SIZE_FACTOR_RATIO = 4
#: A covariate of repeated whole numbers is a factor if it has no more levels than this.
FEW_LEVELS = 12
#: With this many samples to each donor, they are taken for cells until the caller says otherwise.
CELLS_PER_SUBJECT = 20
