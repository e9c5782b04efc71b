"""Which setting is compared, and against which of its values."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from adv_anfis.results.keys import AXES, is_under
from adv_anfis.results.narrowing import is_same
from adv_anfis.results.study import Group
from adv_anfis.support.errors import UserError, suggest
from adv_anfis.support.variants import in_order_of_value

# Without one of these, the baseline is the smallest value.
USUAL_BASELINES = ("fc", "standard", "clean", "convnet", "anfis")


def _varied(groups: Sequence[Group]) -> str:
    """The one setting that varies; the head if there are more."""
    setups = [group.portable.without("dataset") for group in groups]
    keys = {key for setup in setups for key in setup.flat if len({other[key] for other in setups}) > 1}
    levels = zip(*(key.split(".") for key in keys), strict=False)
    common = ".".join(parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, levels))
    return common if len({setup[common] for setup in setups}) > 1 else "head"


@dataclass(frozen=True)
class Question:
    key: str = "head"
    baseline: str = "fc"

    @classmethod
    def of(cls, groups: Sequence[Group], key: str | None = None, baseline: str | None = None) -> Question:
        is_asked, key = bool(key or baseline), (key or _varied(groups)).removesuffix(".name")
        values = in_order_of_value(group.setup[key] for group in groups if group.setup[key])
        if not values or is_under(key, "dataset"):
            known = {each.removesuffix(".name") for group in groups for each in group.setup.without("dataset").flat}
            raise UserError(
                f"report.compare={key} is no setting of a stored model or its training. {suggest(key, known)}"
            )
        if baseline is None and len(values) == 1 and not is_asked:
            return cls(key, "fc" if key == "head" else values[0])
        if baseline is None:
            return cls(key, next((name for name in USUAL_BASELINES if name in values), values[0]))
        if not (found := [value for value in values if is_same(value, baseline)]):
            raise UserError(f"report.baseline={baseline}: the stored runs have {key}={', '.join(values)}.")
        return cls(key, found[0])

    def is_baseline(self, group: Group) -> bool:
        return group.setup[self.key] == self.baseline

    def pairs(self, groups: Sequence[Group]) -> list[tuple[Group, Group]]:
        """Of several baselines, each group takes the nearest: ANFIS of 5 rules meets the MLP of that size.
        Without any, it gets one that has no runs yet."""
        baselines = [(group, group.setup.without(self.key)) for group in groups if self.is_baseline(group)]
        pairs = []
        for group in (group for group in groups if group.setup[self.key] not in (self.baseline, "")):
            rest, own = group.setup.without(self.key), set(group.setup.items)
            alike = {other: len(own.intersection(other.setup.items)) for other, same in baselines if same == rest}
            alike = alike or {Group(rest | {f"{self.key}.name" if self.key in AXES else self.key: self.baseline}): 0}
            pairs += [(other, group) for other, shared in alike.items() if shared == max(alike.values())]
        return pairs
