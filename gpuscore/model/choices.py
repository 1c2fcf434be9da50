"""The named values of options. This imports nothing, so that `gpuscore --help` can list them at once."""

TRANSFORMS = ("auto", "none", "log2", "counts", "sparse", "intensities", "ratios", "logged", "fractions", "linear")
FILLS = ("auto", "neighbours", "low")
BACKENDS = ("auto", "cuda", "cpu", "numpy")
