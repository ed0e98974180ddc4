"""Work on the rows of one node: loading them, summing them up, and dividing them."""

import math
from typing import Any

import numpy as np

from rf_sql.forest.arrays import Array
from rf_sql.jit import signed, step, unsigned
from rf_sql.training.criteria import impurity_of_classes, impurity_of_two
from rf_sql.training.state import (
    ENTROPY,
    POISSON,
    TARGET_STEPS,
    TOTAL_WEIGHT,
    WEIGHT_SHIFT,
    Data,
    Node,
    Rules,
    Scratch,
)

_FEWEST_STEPS = 2**16  # labels that span fewer steps than this are spread out again


@step
def _balance_classes(data: Data, scratch: Scratch) -> None:
    counts, bag = scratch.class_total, scratch.bag
    for k in range(len(counts)):
        counts[k] = 0
    for row in range(len(bag)):
        counts[data.codes[row]] += signed(bag[row])
    for row in range(len(bag)):
        bag[row] /= max(counts[data.codes[row]], 1)


@step
def load_bag(data: Data, rules: Rules, scratch: Scratch) -> tuple[int, int]:
    """Make a sample of each row in the bag. Returns their number and their total weight."""
    bag, samples = scratch.bag, scratch.samples[0]
    if rules.balance_classes:
        _balance_classes(data, scratch)
    scale = 1.0
    if not rules.whole_weights:
        scale = TOTAL_WEIGHT / bag.sum()
    n_samples = total = 0
    for row in range(len(bag)):
        drawn = signed(bag[row] > 0)
        weight = max(signed(bag[row] * scale + 0.5), drawn)
        sample = samples[unsigned(n_samples)]
        sample.row, sample.target, sample.tally = row, data.codes[row], weight << WEIGHT_SHIFT | 1
        n_samples, total = n_samples + drawn, total + weight
    return n_samples, total


@step
def _spread_targets(data: Data, samples: Array, draft: Any) -> None:
    """Round a node's regression labels to TARGET_STEPS steps across their own range."""
    lowest, highest = len(data.labels), 0
    for i in range(draft.start, draft.end):
        code = signed(data.codes[samples[i].row])
        lowest, highest = min(lowest, code), max(highest, code)
    origin, span = data.labels[lowest], data.labels[highest] - data.labels[lowest]
    draft.origin, draft.unit = origin, span / TARGET_STEPS
    for i in range(draft.start, draft.end):
        share = (data.labels[data.codes[samples[i].row]] - origin) / span if span else 0.0
        samples[i].target = signed(share * TARGET_STEPS + 0.5)


@step
def _sum_targets(samples: Array, draft: Any) -> tuple[int, int, int]:
    """A node's tally, its weighted sum of targets, and the range of its targets."""
    tally = total = highest = 0
    lowest = TARGET_STEPS
    for i in range(unsigned(draft.start), unsigned(draft.end)):
        target = signed(samples[i].target)
        tally += samples[i].tally
        total += (samples[i].tally >> WEIGHT_SHIFT) * target
        lowest, highest = min(lowest, target), max(highest, target)
    return tally, total, highest - lowest


@step
def _sum_labels(data: Data, samples: Array, draft: Any) -> tuple[int, int, float]:
    """A regression node's tally, weighted sum of targets, and sum of squared errors."""
    tally, total, steps = _sum_targets(samples, draft)
    if steps < _FEWEST_STEPS or draft.depth == 0:
        _spread_targets(data, samples, draft)
        tally, total, steps = _sum_targets(samples, draft)
    mean, squares = total / (tally >> WEIGHT_SHIFT), 0.0
    for i in range(unsigned(draft.start), unsigned(draft.end)):
        squares += (samples[i].tally >> WEIGHT_SHIFT) * (samples[i].target - mean) ** 2
    return tally, total, squares


@step
def _sum_classes(scratch: Scratch, samples: Array, draft: Any) -> tuple[int, int]:
    """List the classes in a node with their weights. Returns the tally and how many there are."""
    by_class = scratch.histogram  # borrowed, and left empty again
    tally = n_present = 0
    for i in range(unsigned(draft.start), unsigned(draft.end)):
        target = samples[i].target
        scratch.classes[unsigned(n_present)] = target
        n_present += by_class[target] == 0
        by_class[target] += samples[i].tally
    for k in range(n_present):
        tally += by_class[scratch.classes[k]]
        scratch.class_total[k] = by_class[scratch.classes[k]] >> WEIGHT_SHIFT
        by_class[scratch.classes[k]] = 0
    return tally, n_present


@step
def sum_up(
    data: Data, rules: Rules, scratch: Scratch, draft: Any, smallest_leaf: int, key: int
) -> Node:
    """Describe a node's rows. The impurity is 0 exactly when they all have the same label."""
    samples = scratch.samples[draft.depth & 1]
    n_present, origin, impurity = 0, 0.0, 0.0
    if data.n_classes > 2:
        tally, n_present = _sum_classes(scratch, samples, draft)
        total = scratch.class_total[1] * (n_present == 2)
    elif data.n_classes:
        tally, total, _ = _sum_targets(samples, draft)
    else:
        tally, total, impurity = _sum_labels(data, samples, draft)
        if rules.criterion == POISSON and impurity > 0:
            # Squared error over the mean bounds the deviance from above, which is all it is for.
            origin = draft.origin / draft.unit
            impurity /= total / (tally >> WEIGHT_SHIFT) + origin
    weight = tally >> WEIGHT_SHIFT
    if n_present > 2:
        total, impurity = impurity_of_classes(data, rules.criterion, scratch, n_present, weight)
    elif data.n_classes:
        impurity = impurity_of_two(data, rules.criterion, weight, total)
    start, end, scale = (
        signed(draft.start),
        signed(draft.end),
        (2 if data.n_classes else 1) / weight,
    )
    return Node(start, end, tally, total, n_present, impurity, origin, scale, smallest_leaf, key)


@step
def gain_unit(data: Data, rules: Rules, draft: Any) -> float:
    """Converts a node's gains to bits, or to impurity with the labels scaled to a range of 1."""
    if data.n_classes:
        return 1 / math.log(2) if rules.criterion == ENTROPY else 1.0
    unit = draft.unit / (data.labels[-1] - data.labels[0])
    return unit if rules.criterion == POISSON else unit * unit


@step
def partition(data: Data, scratch: Scratch, draft: Any) -> None:
    """Move a split node's rows to the other buffer, left child first, keeping their order."""
    source, target = scratch.samples[draft.depth & 1], scratch.samples[~draft.depth & 1]
    ranks, missing_right = data.ranks[draft.column >> 1], draft.column & 1
    last_left = signed(draft.cut) + 1 - missing_right
    left, right = signed(draft.start), signed(draft.middle)
    for i in range(unsigned(draft.start), unsigned(draft.end)):
        # As in prediction, subtracting 1 wraps a missing value round to the highest rank.
        goes_right = signed(np.uint32(ranks[source[i].row] - missing_right) > last_left)
        target[unsigned(left + ((right - left) & -goes_right))] = source[i]
        left, right = left + 1 - goes_right, right + goes_right
