"""The stated limits. Input past one of them is refused before any work starts."""

from rf_sql.errors import RfSqlError

MAX_CLASSES = 1_000
MAX_FEATURES = 100_000
MAX_LEVELS = 10_000  # per category; the rarest levels beyond this count as missing
MAX_ROWS = 2**30
MAX_TREES = 100_000
MAX_NODES = 2**31 - 1
MAX_CREDITS = 50_000_000  # in SQL: leaves x inputs, and x classes if there are over two
MAX_GENERATED = 10_000_000  # elements of a generated array, in a BigQuery script that runs locally
MAX_LABEL = 1e150  # squared errors must stay finite


def check_limit(count: float, limit: float, what: str, remedy: str) -> None:
    if count > limit:
        raise RfSqlError(f"{count:,.0f} {what} is past the limit of {limit:,.0f}. {remedy}")


def check_memory(
    n_bytes: float,
    what: str = "The forest",
    remedy: str = "Raise min_samples_leaf, set max_leaf_nodes, or grow fewer trees.",
) -> None:
    """Refuse work that plainly cannot fit in this machine."""
    if n_bytes < 2**30:
        return
    import psutil

    if n_bytes > (total := psutil.virtual_memory().total):
        raise RfSqlError(
            f"{what} needs about {n_bytes / 1e9:,.0f} GB of memory, and this machine has "
            f"{total / 1e9:,.0f} GB. {remedy}"
        )
