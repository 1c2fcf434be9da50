"""Figures of a result. Each function draws on `ax`, or on a new figure, and returns the axes."""

from gpuscore.figures import close_ups, clusters, planning, samples, scores, screen
from gpuscore.plots.drawing import on_axes

by_sample = on_axes(samples.by_sample)
cat_vs_t = on_axes(scores.cat_vs_t)
cluster_vs_gene = on_axes(clusters.cluster_vs_gene)
components = on_axes(samples.components)
dendrogram = on_axes(clusters.dendrogram)
false_vs_called = on_axes(scores.false_vs_called)
genome = on_axes(clusters.genome)
heatmap = on_axes(close_ups.heatmap)
module_response = on_axes(close_ups.module_response)
p_histogram = on_axes(scores.p_histogram)
power = on_axes(planning.power)
region = on_axes(close_ups.region)
sam_plot = on_axes(scores.sam_plot)
score_by_size = on_axes(clusters.score_by_size)
screen_map = on_axes(screen.screen_map)
se_by_size = on_axes(clusters.se_by_size)
set_plot = on_axes(scores.set_plot)
volcano = on_axes(scores.volcano)

__all__ = [
    "by_sample",
    "cat_vs_t",
    "cluster_vs_gene",
    "components",
    "dendrogram",
    "false_vs_called",
    "genome",
    "heatmap",
    "module_response",
    "p_histogram",
    "power",
    "region",
    "sam_plot",
    "score_by_size",
    "screen_map",
    "se_by_size",
    "set_plot",
    "volcano",
]
