"""Whether a fuzzy head really uses its rules."""

from dataclasses import dataclass

import torch
from torch import Tensor

from adv_anfis.accelerate.chunks import Chunks
from adv_anfis.data.tensors import Images
from adv_anfis.models.classifier import Classifier
from adv_anfis.models.fuzzy import FuzzyHead
from adv_anfis.results.records import RuleUse


@dataclass(frozen=True)
class Assessment:
    predictions: Tensor
    accuracy: float
    rules: RuleUse | None


@torch.no_grad()
def assess(model: Classifier, images: Images) -> Assessment:
    """Clean accuracy and, for a fuzzy head, what is left of it when every image gets the same firing."""
    chunks = Chunks.for_model(model, images.take(torch.arange(1)).pixels())
    return chunks.retrying(lambda: _assess(model, images, chunks.size))


def _assess(model: Classifier, images: Images, size: int) -> Assessment:
    head, batches = model.head, images.batches(size)
    if not isinstance(head, FuzzyHead):
        predictions = torch.cat([model(batch.pixels()).argmax(1) for batch in batches])
        return Assessment(predictions, _share(predictions == images.labels), None)
    # The mean firing is known only at the end. Until then each image keeps the smaller of two sufficient vectors.
    keeps_outputs = len(head.consequents.get_parameter("bias")) < head.premises.centres.shape[1]
    answers, firings, kept = [], [], []
    for batch in batches:
        features = model.features(batch.pixels())
        log_firing, outputs = head.premises(features), head.consequents(features)
        answers.append(head.combine(log_firing, outputs).argmax(1))
        firings.append(log_firing.softmax(1))
        kept.append(outputs if keeps_outputs else features)
    predictions, firing = torch.cat(answers), torch.cat(firings)
    usage = firing.mean(0)
    accuracy, log_usage = _share(predictions == images.labels), usage.clamp(min=1e-30).log()[None]
    frozen = torch.cat(
        [head.combine(log_usage, part if keeps_outputs else head.consequents(part)).argmax(1) for part in kept]
    )
    rules = RuleUse(
        effective_rules=float(torch.special.entr(usage).sum().exp()),
        frozen_accuracy=_share(frozen == images.labels),
        frozen_agreement=_share(frozen == predictions),
        rules_per_image=float(torch.special.entr(firing).sum(1).exp().mean()),
    )
    return Assessment(predictions, accuracy, rules)


def _share(flags: Tensor) -> float:
    return int(flags.sum()) / len(flags)
