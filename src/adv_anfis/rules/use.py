"""Whether a fuzzy head really uses its rules."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adv_anfis.data.tensors import Images
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.heads import FuzzyHead
from adv_anfis.search.chunks import Chunks
from adv_anfis.store.records import RuleUse


@dataclass(frozen=True)
class Assessment:
    predictions: Tensor
    accuracy: float
    rules: RuleUse | None


@torch.no_grad()
def assess(model: Classifier, images: Images) -> Assessment:
    """Clean accuracy and, for a fuzzy head, what is left of it when every image gets the same firing."""
    head = model.head
    chunks = Chunks.for_model(model, images.take(torch.arange(1)).pixels())
    features = chunks.retrying(lambda: [model.features(batch.pixels()) for batch in images.batches(chunks.size)])
    predictions = torch.cat([head(part).argmax(1) for part in features])
    accuracy = _share(predictions == images.labels)
    if not isinstance(head, FuzzyHead):
        return Assessment(predictions, accuracy, None)
    usage = torch.cat([head.premises(part).softmax(1) for part in features]).mean(0)
    log_usage = usage.clamp(min=1e-30).log()[None]
    frozen = torch.cat([head.combine(log_usage, head.consequents(part)).argmax(1) for part in features])
    rules = RuleUse(
        effective_rules=float(torch.special.entr(usage).sum().exp()),
        frozen_accuracy=_share(frozen == images.labels),
        frozen_agreement=_share(frozen == predictions),
    )
    return Assessment(predictions, accuracy, rules)


def _share(flags: Tensor) -> float:
    return int(flags.sum()) / len(flags)
