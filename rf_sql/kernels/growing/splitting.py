"""Chooses a node's split.

Each drawn feature is binned coarsely over the node's own range of ranks. The winner is then binned
again around its cut, more finely each time, so any two distinct values can be told apart.
"""

from rf_sql.forest.arrays import Array
from rf_sql.kernels.growing.histogram import fetch_ranks, fill
from rf_sql.kernels.growing.randomness import below, following
from rf_sql.kernels.growing.scan import best_listed, list_cuts, no_split
from rf_sql.kernels.growing.state import Data, Node, Rules, Scratch, Split, Window
from rf_sql.kernels.growing.windows import (
    first_rank,
    last_rank,
    no_window,
    window_over,
    window_with_fine_ends,
)
from rf_sql.kernels.jit import spliced, step, unsigned

CUTS_SCORED_TOGETHER = 128
_MORE_THAN_NOISE = 24.0  # a chi-squared statistic; refining a weaker split only fits noise
_CLEAN = 0.25  # of a node's impurity, left after its split
_PERFECT = 1 - 1e-9
_UNREFINED = 64  # wider than the bins of any window, in bits


@step
def _first_window(rules: Rules, node: Node, feature: int, low: int, high: int) -> Window:
    if rules.random_cuts:
        # Bins wider than any rank put every value on one side of the cut or the other.
        return Window(low + below(high - low, node.key, feature) + 1, 31, 2, 0, 0)
    return window_with_fine_ends(low, high, rules.n_bins, node.n_rows)


@step
def _finer_window(
    data: Data, rules: Rules, node: Node, split: Split, progress: float, widest: int
) -> Window:
    """A window on the two bins beside a cut, or one with no bins if it cannot help.

    `progress` is what the last look added to the gain. Looking closer is worthwhile while that is
    more than noise, or while the split is so clean that a few rows matter.
    """
    remaining = node.impurity - split.gain
    real = progress * node.n_rows > _MORE_THAN_NOISE * node.impurity
    real |= widest < _UNREFINED and remaining < _CLEAN * node.impurity
    if not real or rules.random_cuts or not split.right_bin:
        return no_window()
    n_ranks = data.n_ranks[unsigned(split.feature)]
    low = first_rank(split.window, split.left_bin)
    high = last_rank(split.window, split.right_bin, n_ranks)
    exact = last_rank(split.window, split.left_bin, n_ranks) == low and (
        first_rank(split.window, split.right_bin) == high
    )
    finer = window_over(low, high, rules.n_bins)
    return no_window() if exact or finer.shift >= widest else finer


@step
def _draw_feature(scratch: Scratch, key: int, draw: int) -> int:
    features = scratch.features
    pick = unsigned(draw) + (
        (unsigned(key) >> unsigned(32)) * unsigned(len(features) - draw) >> unsigned(32)
    )
    features[unsigned(draw)], features[pick] = features[pick], features[unsigned(draw)]
    return features[unsigned(draw)]


@spliced
def find_split(data: Data, rules: Rules, scratch: Scratch, samples: Array, node: Node) -> Split:
    """As in scikit-learn, constant features count as drawn, but drawing goes on until one varies.

    Drawing and refining share one loop so that the histogram code is compiled only once.
    """
    best, key, end = no_split(), node.key, node.start + node.n_rows
    n_features, n_drawn, n_cuts = len(scratch.features), 0, 0
    any_varies = refining = False
    window, widest, coarser = best.window, _UNREFINED, 0.0
    while True:
        enough = (any_varies and n_drawn >= rules.features_per_split) or n_drawn == n_features
        # Two bins are often two rows, whose split is perfect and ends the search.
        if enough or refining or n_cuts == 2 or n_cuts >= CUTS_SCORED_TOGETHER:
            split, n_cuts = best_listed(data, rules, scratch, node, n_cuts), 0
            if split.gain > best.gain or (refining and split.gain == best.gain):
                best = split
            refining |= enough or best.gain >= node.impurity * _PERFECT
        if refining:
            feature = best.feature
            window = _finer_window(data, rules, node, best, best.gain - coarser, widest)
            if not window.top:
                return best
            widest, coarser = window.shift, best.gain
        else:
            feature = _draw_feature(scratch, key, n_drawn)
            n_drawn, key = n_drawn + 1, following(key)
        constant_in = scratch.constant_in[unsigned(feature)]
        if (constant_in[0] <= node.start) & (end <= constant_in[1]):
            continue
        low, high, varies = fetch_ranks(data, scratch, node, feature)
        if not varies:
            constant_in[0], constant_in[1] = node.start, end
            continue
        if not refining:
            any_varies, window = True, _first_window(rules, node, feature, low, high)
        fill(data, scratch, samples, node, window)
        n_cuts = list_cuts(data, rules, scratch, node, feature, window, n_cuts)
