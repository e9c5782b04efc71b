"""A cell is one model under one protocol: where its results belong, and which of them are still to be made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from adv_anfis.config.attacks import AttackSettings, OwnAttack, checked_radii, for_protocol
from adv_anfis.config.own import Own
from adv_anfis.config.settings import Settings
from adv_anfis.data.images import ImageSet
from adv_anfis.data.loading import load_dataset
from adv_anfis.results.records import ATTACK_VERSION, RECIPE_VERSION, DataKey, EvaluationKey, RunKey
from adv_anfis.results.store import RunFolder
from adv_anfis.support.errors import UserError
from adv_anfis.support.hashing import digest, file_digest
from adv_anfis.support.variants import differences, flatten, joined, qualified

CURVE_SHARE, MOST_CURVE_IMAGES = 0.2, 200


@dataclass(frozen=True)
class Cell:
    settings: Settings
    # What tells it from cells of its sweep that would have the same label
    variant: str = ""

    @property
    def label(self) -> str:
        return qualified(self.settings.label, self.variant)

    @property
    def data(self) -> ImageSet:
        return load_dataset(self.settings.dataset, self.settings.data_dir)

    @cached_property
    def run(self) -> RunKey:
        settings, dataset = self.settings, self.settings.dataset
        parts = {"model": settings.model, "head": settings.head}
        sources = {name: part.source_digest() for name, part in parts.items() if isinstance(part, Own)}
        if settings.weights:
            if not settings.weights.is_file():
                raise UserError(f"weights={settings.weights} is not a file.")
            sources["weights"] = file_digest(settings.weights)[:12]
        return RunKey(
            dataset=DataKey(name=dataset.name, fingerprint=self.data.fingerprint, mean=dataset.mean, std=dataset.std),
            model=settings.model,
            head=settings.head,
            train=None if settings.weights else settings.train,
            seed=settings.seed,
            version=RECIPE_VERSION,
            sources=sources,
        )

    @cached_property
    def folder(self) -> RunFolder:
        return RunFolder.of(self.settings.results_dir, self.run)

    @property
    def images(self) -> int:
        return min(self.settings.eval.images or len(self.data.test), len(self.data.test))

    @property
    def attacks(self) -> dict[str, AttackSettings]:
        """Rule-aware attacks are left out where there are no rules, so that one sweep can cover all heads."""
        has_rules = getattr(self.settings.head, "kind", None) in ("anfis", "dcnfis")
        return {
            name: for_protocol(attack, self.settings.protocol)
            for name, attack in self.settings.attack.items()
            if has_rules or not attack.needs_rules
        }

    def key(self, name: str, attack: dict[str, object], **changes: object) -> EvaluationKey:
        settings = self.settings
        key = EvaluationKey(
            protocol=settings.protocol,
            norm=settings.norm,
            name=name,
            attack=attack,
            eps=checked_radii(settings.eps, settings.norm),
            images=self.images,
            version=ATTACK_VERSION,
        )
        return key.model_copy(update=changes)

    def attack_key(self, name: str) -> EvaluationKey:
        attack = self.attacks[name]
        identity = attack.identity() | ({"source": attack.source_digest()} if isinstance(attack, OwnAttack) else {})
        shown = name == "pgd" and self.settings.protocol == "pixel"
        return self.key(name, identity, examples=self.settings.eval.examples if shown else 0)

    @property
    def curve_key(self) -> EvaluationKey | None:
        count = self.settings.eval.curve_images
        count = min(MOST_CURVE_IMAGES, round(CURVE_SHARE * self.images)) if count is None else min(count, self.images)
        return self.key("curve", {}, eps=(), images=count) if count and self.settings.protocol == "pixel" else None

    @cached_property
    def name(self) -> str:
        """Tells this cell from others of the same run."""
        keys = [*map(self.attack_key, self.attacks), self.curve_key]
        work = [key.identity() for key in keys if key], self.settings.eval.escalate, self.settings.eval.export
        return f"{self.settings.protocol}-{digest(work)[:8]}"


def distinct_cells(every_settings: Sequence[Settings]) -> list[Cell]:
    """One for each piece of work, and no two with the same label."""
    kept = list({(cell.folder, cell.name): cell.settings for cell in map(Cell, every_settings)}.values())
    labels = [settings.label for settings in kept]
    attacks = differences(labels, [{"attack": "+".join(settings.attack)} for settings in kept])
    flats = [flatten(settings.model_dump(mode="json", by_alias=True), "") for settings in kept]
    return list(
        map(
            Cell,
            kept,
            map(joined, attacks, differences(list(zip(labels, attacks, strict=True)), flats), strict=True),
            strict=True,
        )
    )
