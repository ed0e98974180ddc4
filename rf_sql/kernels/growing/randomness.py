"""Random numbers without state: each is a hash of a key and a counter (SplitMix64).

A tree's draws therefore depend on the seed and the tree's number alone.
"""

from rf_sql.kernels.jit import signed, step, unsigned


@step
def derive(key: int, counter: int) -> int:
    """The key of a stream of draws within another."""
    mixed = unsigned(key) + (unsigned(counter) + unsigned(1)) * unsigned(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return signed(mixed ^ (mixed >> unsigned(31)))


@step
def following(key: int) -> int:
    """A cheaper next draw, by a linear congruence. Only its upper half is random enough to use."""
    return signed(unsigned(key) * unsigned(6364136223846793005) + unsigned(1442695040888963407))


@step
def uniform(key: int, counter: int) -> float:
    """A number from 0 up to, but not including, 1."""
    return signed(unsigned(derive(key, counter)) >> unsigned(11)) * 2.0**-53


@step
def below(limit: int, key: int, counter: int) -> int:
    """A whole number from 0 up to, but not including, `limit`."""
    return signed(uniform(key, counter) * limit)


@step
def tree_key(seed: int, tree: int) -> int:
    return derive(derive(0, seed), tree)
