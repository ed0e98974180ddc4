"""Chooses a node's split.

Each drawn feature is binned coarsely over the node's own range of ranks. The winner is then binned
again around its cut, more finely each time, so any two distinct values can be told apart.
"""

from rf_sql.forest.arrays import Array
from rf_sql.jit import spliced, step, unsigned
from rf_sql.training.histogram import WORD, fill, first_rank, last_rank, rank_range, window_over
from rf_sql.training.randomness import below, following
from rf_sql.training.scan import no_split, scan
from rf_sql.training.state import Data, Node, Rules, Scratch, Split, Window

_RANGE_ROWS_LOG2 = 5  # a large node's range is estimated from 32 to 64 of its rows
_MORE_THAN_NOISE = 24.0  # a chi-squared statistic; refining a weaker split only fits noise
_CLEAN = 0.25  # of a node's impurity, left after its split
_PERFECT = 1 - 1e-10


@step
def _first_window(data: Data, rules: Rules, samples: Array, node: Node, feature: int) -> Window:
    n_ranks = data.n_ranks[unsigned(feature)]
    if n_ranks < WORD and not rules.random_cuts:
        return Window(2, 0, n_ranks, False)  # each rank is its own bin
    n_rows, estimate = node.end - node.start, rules.n_bins == WORD and not rules.random_cuts
    stride = max(n_rows >> _RANGE_ROWS_LOG2, 1) if estimate else 1
    low, high, any_missing = rank_range(data.ranks[unsigned(feature)], samples, node, stride)
    if rules.random_cuts:
        # Bins wider than any rank put every value on one side of the cut or the other.
        return Window(low + below(high - low, node.key, feature) + 1, 32, 2, any_missing)
    return window_over(low, high, rules.n_bins, any_missing or stride > 1)


@step
def _finer_window(
    data: Data, rules: Rules, node: Node, split: Split, progress: float, widest: int
) -> Window:
    """A window on the two bins beside a cut, or one with no bins if it cannot help.

    `progress` is what the last look added to the gain. Looking closer is worthwhile while that is
    more than noise, or while the split is so clean that a few rows matter.
    """
    n_ranks = data.n_ranks[unsigned(split.feature)]
    low = first_rank(split.window, split.left_bin)
    high = last_rank(split.window, split.right_bin, n_ranks)
    exact = last_rank(split.window, split.left_bin, n_ranks) == low and (
        first_rank(split.window, split.right_bin) == high
    )
    remaining = node.impurity - split.gain
    real = progress * (node.end - node.start) > _MORE_THAN_NOISE * node.impurity
    real |= widest < 64 and remaining < _CLEAN * node.impurity
    finer = window_over(low, high, rules.n_bins, True)
    if exact or not real or rules.random_cuts or not split.right_bin or finer.shift >= widest:
        return Window(0, 0, 0, False)
    return finer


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
    best, key = no_split(), node.key
    n_drawn, any_varies, widest, coarser = 0, False, 64, 0.0
    while True:
        enough = any_varies and n_drawn >= rules.features_per_split
        perfect = best.gain >= node.impurity * _PERFECT
        refining = enough or perfect or n_drawn == len(scratch.features) or widest < 64
        if refining:
            feature, window = (
                best.feature,
                _finer_window(data, rules, node, best, best.gain - coarser, widest),
            )
            if not window.top:
                return best
            widest, coarser = window.shift, best.gain
        else:
            feature = _draw_feature(scratch, key, n_drawn)
            n_drawn, key = n_drawn + 1, following(key)
            constant_in = scratch.constant_in[unsigned(feature)]
            if (constant_in[0] <= node.start) & (node.end <= constant_in[1]):
                continue
            window = _first_window(data, rules, samples, node, feature)
        if not fill(data, scratch, samples, node, feature, window):
            # A first window parts the lowest rank from the highest, so one bin is one value.
            if not refining:
                scratch.constant_in[feature, 0], scratch.constant_in[feature, 1] = (
                    node.start,
                    node.end,
                )
            continue
        any_varies = True
        split = scan(data, rules, scratch, node, feature, window, best.gain)
        if split.gain > best.gain or (refining and split.gain == best.gain):
            best = split
