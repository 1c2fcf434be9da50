"""The public names that need the heavy imports."""

from gpuscore.analyses.car import car_score
from gpuscore.analyses.cat import cat_score
from gpuscore.analyses.cluster_score import cluster_score
from gpuscore.analyses.feature_selection import f_car, f_cat, selector
from gpuscore.analyses.linkage import linkage
from gpuscore.analyses.planning import plan_study
from gpuscore.analyses.sam import sam
from gpuscore.analyses.screen import one_vs_rest, screen
from gpuscore.analyses.set_score import set_score
from gpuscore.analyses.simulation import Simulation, simulate
from gpuscore.analyses.whiten import whiten
from gpuscore.clusters.coordinates import regions
from gpuscore.io.clusters import read_clusters
from gpuscore.io.read import read
from gpuscore.model.linear_model import Model
from gpuscore.model.matrix import Dataset
from gpuscore.model.responses import Eigengene, MultiClass, OneClass, Paired, Quantitative, Survival, TwoClass
from gpuscore.model.time_course import TimeCourse
from gpuscore.model.tree import Tree
from gpuscore.results.cluster import ClusterResult
from gpuscore.results.load import load
from gpuscore.results.regions import RegionResult
from gpuscore.results.sam import SamResult
from gpuscore.results.screen import ScreenResult
from gpuscore.results.sets import SetResult
from gpuscore.results.whitened import WhitenedResult
