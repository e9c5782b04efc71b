"""A cell is one model under one protocol: where its results belong, and which of them are still to be made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from adv_anfis.config.norms import NORMS
from adv_anfis.config.own import Own
from adv_anfis.config.parts import Head
from adv_anfis.config.settings import Settings
from adv_anfis.data.images import ImageSet
from adv_anfis.evaluation.request import Request
from adv_anfis.experiment.fitting import fitted_data, weights_digest
from adv_anfis.models.backbones.timm import Timm
from adv_anfis.models.heads.anfis import Anfis
from adv_anfis.results.records import RECIPE_VERSION, DataKey, RunKey
from adv_anfis.results.store import RunFolder
from adv_anfis.support.hashing import digest
from adv_anfis.support.variants import differences, flatten, joined, qualified

CURVE_SHARE, MOST_CURVE_IMAGES = 0.2, 200


@dataclass
class Cell:
    settings: Settings
    # What tells it from cells of its sweep that would have the same label
    variant: str = ""
    retrained: int = 0

    @property
    def label(self) -> str:
        return qualified(self.settings.label, self.variant)

    @cached_property
    def data(self) -> ImageSet:
        return fitted_data(self.settings)

    @property
    def head(self) -> Head:
        head, settings = self.settings.head, self.settings
        if isinstance(head, Anfis) and head.agreement and not (settings.train.adversary or settings.weights):
            return head.model_copy(update={"agreement_eps": head.agreement_eps or settings.dataset.train_eps})
        return head

    @property
    def sources(self) -> dict[str, str]:
        settings = self.settings
        parts = {
            "model": settings.model,
            "head": settings.head,
            "loss": None if settings.weights else settings.train.loss,
        }
        sources = {name: part.source_digest() for name, part in parts.items() if isinstance(part, Own)}
        if settings.weights:
            content = weights_digest(settings.weights)
            # Format 1 gave a timm model its own normalisation here, whatever was set.
            how = [settings.weights_key] * bool(settings.weights_key)
            how += ["normalised as set"] * (isinstance(settings.model, Timm) and bool(settings.dataset.mean))
            sources["weights"] = (digest(content, *how) if how else content)[:12]
        return sources | ({"retrained": str(self.retrained)} if self.retrained else {})

    @cached_property
    def run(self) -> RunKey:
        settings, dataset = self.settings, self.settings.dataset
        return RunKey(
            dataset=DataKey(name=dataset.name, fingerprint=self.data.fingerprint, mean=dataset.mean, std=dataset.std),
            model=settings.model,
            head=self.head,
            train=None if settings.weights else settings.train,
            seed=settings.seed,
            version=RECIPE_VERSION,
            sources=self.sources,
        )

    @property
    def successor(self) -> Cell:
        """Where a model goes that had to be trained again and came out different."""
        return Cell(self.settings, self.variant, self.retrained + 1)

    @cached_property
    def folder(self) -> RunFolder:
        return RunFolder.of(self.settings.results_dir, self.run, self.data.shape)

    @cached_property
    def request(self) -> Request:
        """Rule-aware attacks are left out where there are no rules, so that one sweep can cover all heads."""
        settings, wanted, test_images = self.settings, self.settings.eval, len(self.data.test)
        attacks = {
            name: attack.for_protocol(settings.protocol)
            for name, attack in settings.attack.items()
            if settings.head.has_rules or not attack.traits.needs_rules
        }
        images = min(wanted.images or test_images, test_images)
        usual = min(MOST_CURVE_IMAGES, round(CURVE_SHARE * images))
        curve_images = usual if wanted.curve_images is None else min(wanted.curve_images, images)
        eps = NORMS[settings.norm].checked_radii(settings.eps)
        return Request(
            settings.protocol, settings.norm, eps, attacks, images, curve_images, wanted.escalate, wanted.examples
        )

    @property
    def needs_sources(self) -> bool:
        return any(attack.traits.needs_source for attack in self.request.attacks.values())

    @cached_property
    def name(self) -> str:
        """Tells this cell from others of the same run."""
        keys = [key.identity() for key in self.request.keys]
        borrowing = [attack.key() for attack in self.request.attacks.values() if attack.traits.needs_source]
        work = keys, borrowing, self.request.eps, self.request.images, self.settings.eval.export
        return f"{self.settings.protocol}-{digest(work)[:8]}"


def distinct_cells(every_settings: Sequence[Settings]) -> list[Cell]:
    """One for each piece of work, and no two with the same label."""
    cells = list({(cell.folder, cell.name): cell for cell in map(Cell, every_settings)}.values())
    labels = [cell.label for cell in cells]
    attacks = differences(labels, [{"attack": "+".join(cell.settings.attack)} for cell in cells])
    flats = [flatten(cell.settings.model_dump(mode="json", by_alias=True), "") for cell in cells]
    others = differences(list(zip(labels, attacks, strict=True)), flats)
    for cell, *parts in zip(cells, attacks, others, strict=True):
        cell.variant = joined(*parts)
    return cells
