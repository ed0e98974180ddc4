"""Work on the rows of one node: loading them, summing them up, and dividing them."""

import math
from typing import Any

from rf_sql.forest.arrays import Array
from rf_sql.kernels.growing.criteria import impurity_of_classes, impurity_of_two
from rf_sql.kernels.growing.state import (
    ENTROPY,
    POISSON,
    TARGET_STEPS,
    TOTAL_WEIGHT,
    WEIGHT_SHIFT,
    Data,
    Node,
    Rules,
    Scratch,
    weight_of,
)
from rf_sql.kernels.jit import feature_of, goes_right, leading_zeros, signed, step, unsigned
from rf_sql.kernels.vectors import load, repeated, store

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
    for i in range(len(samples)):
        code = signed(data.codes[samples[i].row])
        lowest, highest = min(lowest, code), max(highest, code)
    origin, span = data.labels[lowest], data.labels[highest] - data.labels[lowest]
    draft.origin, draft.unit = origin, span / TARGET_STEPS
    for i in range(len(samples)):
        share = (data.labels[data.codes[samples[i].row]] - origin) / span if span else 0.0
        samples[i].target = signed(share * TARGET_STEPS + 0.5)


@step
def _sum_labels(scratch: Scratch, samples: Array) -> tuple[int, int, int, float]:
    """The tally, the weighted sum of targets, their range, and their sum of squared errors."""
    lowest = highest = first = signed(samples[0].target)
    tally, total, squares = 0, 0, 0.0
    for i in range(unsigned(len(samples))):
        sample, sums = samples[i], scratch.sums[i]
        target, weight = signed(sample.target), weight_of(sample.tally)
        scratch.rows[i], sums.tally, sums.total = sample.row, sample.tally, weight * target
        tally, total = tally + sums.tally, total + weight * target
        lowest, highest = min(lowest, target), max(highest, target)
        squares += float(weight * (target - first)) * (target - first)
    offset = float(total - weight_of(tally) * first)
    return tally, total, highest - lowest, max(squares - offset * offset / weight_of(tally), 0.5)


@step
def _sum_two_classes(scratch: Scratch, samples: Array) -> tuple[int, int]:
    """The tally, and the weight of the second class."""
    tally = second = 0
    for i in range(unsigned(len(samples))):
        sample = samples[i]
        tally, second = tally + sample.tally, second + sample.tally * signed(sample.target)
        scratch.rows[i] = sample.row
    return tally, weight_of(second)


@step
def _sum_classes(scratch: Scratch, samples: Array, draft: Any) -> int:
    """Tally the classes in a node, and number them afresh if some are gone. Returns their sum."""
    by_class, new_number = scratch.histogram, scratch.class_left  # both are free at this point
    for i in range(unsigned(len(samples))):
        by_class[samples[i].target] += samples[i].tally
        scratch.rows[i] = samples[i].row
    tally = n_present = 0
    for k in range(unsigned(draft.n_classes)):
        own, by_class[k] = by_class[k], 0
        scratch.class_total[unsigned(n_present)], new_number[k] = own, n_present
        tally, n_present = tally + own, n_present + (own > 0)
    store(scratch.class_total, n_present, repeated(by_class, 0))
    if 1 < n_present < draft.n_classes:
        for i in range(unsigned(len(samples))):
            samples[i].target = new_number[samples[i].target]
    draft.n_classes = n_present
    return tally


@step
def sum_up(
    data: Data, rules: Rules, scratch: Scratch, draft: Any, smallest_leaf: int, key: int
) -> Node:
    """Describe a node's rows, and list them in `scratch`.

    The impurity is 0 exactly when they all have the same label.
    """
    samples = scratch.samples[draft.depth & 1, unsigned(draft.start) : unsigned(draft.end)]
    origin = 0.0
    if draft.n_classes > 2:
        tally = _sum_classes(scratch, samples, draft)
        total = weight_of(scratch.class_total[1])
    elif data.n_classes:
        tally, total = _sum_two_classes(scratch, samples)
    else:
        tally, total, steps, impurity = _sum_labels(scratch, samples)
        if steps < _FEWEST_STEPS or draft.depth == 0:
            _spread_targets(data, samples, draft)
            tally, total, steps, impurity = _sum_labels(scratch, samples)
        impurity *= steps > 0
        if rules.criterion == POISSON and steps:
            # Squared error over the mean bounds the deviance from above, which is all it is for.
            origin = draft.origin / draft.unit
            impurity /= total / weight_of(tally) + origin
    store(scratch.rows, len(samples), repeated(scratch.rows, samples[0].row))
    weight, n_classes = weight_of(tally), signed(draft.n_classes)
    if n_classes > 2:
        total, impurity = impurity_of_classes(data, rules.criterion, scratch, n_classes, weight)
    elif data.n_classes:
        impurity = impurity_of_two(data, rules.criterion, weight, total)
    return Node(
        start=signed(draft.start),
        n_rows=len(samples),
        tally=tally,
        total=total,
        n_classes=n_classes,
        slot_bits=64 - leading_zeros(max(n_classes - 1, 1)),
        impurity=impurity,
        origin=origin,
        gain_scale=(2 if data.n_classes else 1) / weight,
        smallest_leaf=smallest_leaf,
        key=key,
    )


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
    ranks, side, cut = data.ranks[feature_of(draft.side)], draft.side, draft.cut
    left, right = signed(draft.start), signed(draft.middle)
    for i in range(unsigned(draft.start), unsigned(draft.end)):
        is_right = signed(goes_right(side, cut, ranks[source[i].row]))
        store(target, right if is_right else left, load(source, i))
        left, right = left + 1 - is_right, right + is_right
