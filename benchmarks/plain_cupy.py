"""The baseline without custom kernels: cluster scoring's permutations as a product and array operations."""

import numpy as np


def by_depth(linkage):
    """The nodes from the root down, one depth after another: each depth's nodes, and their parents' places."""
    genes = len(linkage) + 1
    levels = [(np.array([2 * genes - 2]), None)]
    start = 0
    while len(merges := np.flatnonzero(levels[-1][0] >= genes)):
        nodes = levels[-1][0]
        levels.append((linkage[nodes[merges] - genes, :2].astype(int).ravel(), np.repeat(start + merges, 2)))
        start += len(nodes)
    return levels


def plain_permutations(cp, result, y, permutations, batch=256):
    """Returns the call that tallies winners, exceedances and maxima for a two-class result, as the kernels do."""
    genes, samples = result.values.shape
    levels = by_depth(result.tree.linkage)
    order = np.concatenate([nodes for nodes, _ in levels])
    edges = np.cumsum([len(nodes) for nodes, _ in levels]).tolist()
    parents = [cp.asarray(above) for _, above in levels[1:]]
    profiles = cp.zeros((len(order), samples), dtype=np.float32)
    leaves = cp.asarray(np.argsort(order)[:genes])
    profiles[leaves] = cp.asarray(result.values.to_numpy(dtype=np.float32))
    for start, stop, above in reversed(list(zip(edges[:-1], edges[1:], parents, strict=True))):
        profiles[above[::2]] = profiles[start:stop:2] + profiles[start + 1 : stop : 2]
    profiles -= profiles.mean(axis=1, keepdims=True)
    profiles /= cp.sqrt((profiles * profiles).sum(axis=1, keepdims=True))
    effect, se, score = result.nodes[["effect", "se", "score"]].to_numpy()[order].T
    root_dof = (samples - 2) ** 0.5
    ease = cp.asarray(((effect / score - se) / np.hypot(effect, se * root_dof)).astype(np.float32)[:, None])
    own = cp.asarray(np.abs(result.genes["score"].to_numpy(dtype=np.float32))[:, None])
    direction = ((y - y.mean()) / np.linalg.norm(y - y.mean())).astype(np.float32)

    def tally():
        rng = np.random.default_rng(0)
        histogram, exceedances, maxima = 0, 0, []
        for first in range(0, permutations, batch):
            responses = rng.permuted(np.tile(direction, (min(batch, permutations - first), 1)), axis=1)
            rho = cp.abs(profiles @ cp.asarray(responses).T)
            best = rho / (cp.sqrt(cp.maximum(1 - rho * rho, 0)) / root_dof + ease)
            exceedances = exceedances + (best[leaves] >= own).sum(axis=1)
            for start, stop, above in zip(edges[:-1], edges[1:], parents, strict=True):
                cp.maximum(best[start:stop], best[above], out=best[start:stop])
            winning = best[leaves]
            maxima.append(winning.max(axis=0))
            histogram = histogram + cp.bincount((winning.view(np.int32) >> 13).ravel(), minlength=2**18)
        return histogram.get(), exceedances.get(), cp.concatenate(maxima).get()

    return tally
