"""Which columns a query should give besides the prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

from rf_sql.errors import check_count


@dataclass(frozen=True)
class Wanted:
    keep: Sequence[str] | None = None  # the input's columns to carry; None for all
    reasons: int | None = None
    contributions: bool = False
    interval: float | None = None
    model_id: bool = False
    shap: bool = False  # exact SHAP values in place of the prediction; only the kernel gives them

    def __post_init__(self) -> None:
        check_count("reasons", self.reasons, 1)

    @property
    def explains(self) -> bool:
        return bool(self.reasons or self.contributions or self.shap)
