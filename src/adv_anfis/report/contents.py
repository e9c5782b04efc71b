"""Everything that a report holds, by section."""

from dataclasses import dataclass, field

import pandas as pd

from adv_anfis.report import figures, listings, means
from adv_anfis.report.ablations import ablation_figures
from adv_anfis.report.contrasts import exploratory_contrasts, paired_differences, primary_contrasts
from adv_anfis.report.drawing import Drawing, Palette, styled
from adv_anfis.report.grids import attack_tables, clean_table
from adv_anfis.report.study import Study
from adv_anfis.report.table import Table, csv_text, latex_document

RESULT_COLUMNS = [
    *("run", "dataset", "model", "head", "seed", "protocol", "attack", "eps", "images", "clean_accuracy"),
    *("adversarial_accuracy", "robustness_ratio", "attack_success_rate", "verdict", "effective_rules"),
    *("frozen_accuracy", "clamp_accuracy", "test_accuracy", "gain_over_pgd", "balanced_clean_accuracy"),
    *("balanced_adversarial_accuracy", "weakest_class", "weakest_class_accuracy", "train", "norm", "source", "variant"),
    *("rules_per_image", "frozen_changes"),
]
CURVE_COLUMNS = [
    *("run", "dataset", "model", "head", "seed", "norm", "curve_images", "median_radius", "curve_area", "largest_eps"),
    *("trusted", "variant"),
]
CLASS_COLUMNS = ["run", "norm", "eps", "class", "images", "clean_accuracy", "adversarial_accuracy"]


@dataclass
class Section:
    tables: list[Table] = field(default_factory=list)
    drawings: list[Drawing] = field(default_factory=list)

    def add(self, *tables: Table) -> None:
        self.tables += [table for table in tables if table.rows]


@dataclass
class Contents:
    contrasts: pd.DataFrame
    sections: dict[str, Section]
    data: dict[str, pd.DataFrame]

    def files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {f"{name}.csv": csv_text(frame) for name, frame in self.data.items()}
        tables = [table for section in self.sections.values() for table in section.tables]
        for table in tables:
            formats = {"csv": table.csv(), "md": table.markdown(), "tex": table.latex()}
            files |= {f"tables/{table.name}.{suffix}": text for suffix, text in formats.items()}
        files["tables/all.tex"] = latex_document(tables)
        for drawing in (drawing for section in self.sections.values() for drawing in section.drawings):
            files |= {f"figures/{drawing.name}.png": drawing.png, f"figures/{drawing.name}.pdf": drawing.pdf}
        return files


def _protocol_section(study: Study, protocol: str, palette: Palette) -> Section:
    section, rows = Section(), study.rows[study.rows["protocol"] == protocol]
    section.add(*attack_tables(study, protocol))
    for number, attack, with_cifar100 in means.FIGURES:
        if panels := means.comparisons(rows, attack, with_cifar100):
            name, caption = f"{protocol}-figure{number}", means.heading(number, attack, with_cifar100, protocol)
            section.add(means.means_table(name, caption, panels, protocol))
            section.drawings.append(figures.mean_ratios(name, caption, panels, protocol, palette))
    return section


def _further_section(study: Study, palette: Palette) -> Section:
    section = Section()
    section.add(listings.rules_table(study), listings.imbalance_table(study), *listings.transfer_tables(study))
    worst = study.rows[study.rows["attack"] == "worst"]
    if len(worst):
        section.drawings += ablation_figures(study, palette)
    if len(worst.drop_duplicates(["model_label", "head_label", "condition"])) > 1:
        section.drawings.append(figures.clean_against_robust(worst, palette))
    return section


def _data_files(study: Study, contrasts: pd.DataFrame, differences: pd.DataFrame) -> dict[str, pd.DataFrame]:
    order = ["run", "protocol", "norm", "images", "attack", "source", "variant", "eps"]
    per_class = [
        (run, norm, eps, *entry)
        for run, norm, eps, entries in study.rows[["run", "norm", "eps", "per_class"]].itertuples(index=False)
        for entry in entries
    ]
    optional = {
        "curves": study.curves[CURVE_COLUMNS],
        "contrasts": contrasts,
        "contrasts_by_cell": exploratory_contrasts(differences),
        "per_class": pd.DataFrame(per_class, columns=CLASS_COLUMNS),
    }
    results = study.rows.sort_values(order, kind="stable")[RESULT_COLUMNS]
    return {"results": results} | {name: frame for name, frame in optional.items() if len(frame)}


def build_contents(study: Study) -> Contents:
    differences = paired_differences(study)
    contrasts = primary_contrasts(differences)
    palette = Palette(study.runs["model_label"], study.runs["head_label"])
    protocols = [protocol for protocol in ("pixel", "normalized") if (study.rows["protocol"] == protocol).any()]
    sections = {name: Section() for name in ("answer", "clean", "paper", "training")}
    with styled():
        for protocol in protocols:
            sections[protocol] = _protocol_section(study, protocol, palette)
            sections["answer"].add(listings.contrast_table(contrasts, protocol))
            if len(own := contrasts[contrasts["protocol"] == protocol]):
                sections["answer"].drawings.append(figures.forest(own, protocol, palette))
        if len(study.curves):
            sections["pixel"].tables.insert(0, listings.radius_table(study))
            sections["pixel"].drawings.insert(0, figures.accuracy_curves(study, palette))
        sections["further"] = _further_section(study, palette)
        if any(run.record.history for run in study.stored):
            sections["training"].drawings.append(figures.training_curves(study, palette))
    sections["clean"].add(clean_table(study))
    sections["paper"].add(listings.claims_table(contrasts), listings.published_table(study))
    return Contents(contrasts, sections, _data_files(study, contrasts, differences))
