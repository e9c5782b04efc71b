"""Which tables and figures a report holds, by section."""

from collections import defaultdict

from adv_anfis.report import contrasts, figures, measurements, paper
from adv_anfis.report.ablations import ablation_figures, clean_against_robust
from adv_anfis.report.answers import Answer
from adv_anfis.report.contrasts import Labelled
from adv_anfis.report.drawing import Drawing, styled, styles
from adv_anfis.report.labels import Unit, by_dataset
from adv_anfis.report.latex import latex, latex_document
from adv_anfis.report.method import runs_table
from adv_anfis.report.table import Table, csv_text
from adv_anfis.results.comparisons import compare
from adv_anfis.results.question import Question
from adv_anfis.results.rows import Rows
from adv_anfis.results.study import Study, Threat


class Contents:
    def __init__(self, study: Study, question: Question) -> None:
        self.study, self.question, self.styles = study, question, styles(study.groups)
        self.compared = [Labelled(comparison, question.key) for comparison in compare(study, question)]
        self.answers = [
            Answer.of(each, lead, study)
            for each in self.compared
            if each.comparison.threat[0] == "pixel" and (lead := each.comparison.deciding)
        ]
        # Those of "files" are written, but not shown.
        self.sections: dict[str, list[Table | Drawing]] = defaultdict(list)
        clean, has_worst = paper.clean_table(study), any(protocol == "pixel" for protocol, _ in study.threats)
        self._add("Table 3" if "Paper" in clean.header else "files" if has_worst else "results", clean)
        with styled():
            for threat in study.threats:
                self._add_threat(threat, [each for each in self.compared if each.comparison.threat == threat])
            self._add("training", figures.training_curves(study.groups, self.styles), runs_table(study))
        self._add("rules", measurements.rules_table(study))

    def _add(self, section: str, *items: Table | Drawing | None) -> None:
        for item in items:
            if isinstance(item, Drawing) or (item and item.rows):
                self.sections[section].append(item)

    def _add_threat(self, threat: Threat, compared: list[Labelled]) -> None:
        pools, is_pixel = self.study.pools(threat), threat[0] == "pixel"
        if compared:
            self._add("answer" if is_pixel else "files", contrasts.dataset_table(compared))
            self._add("answer" if is_pixel else "files", figures.forest(compared, self.styles))
            self._add("tests" if is_pixel else "files", contrasts.contrast_table(compared))
        for dataset, own in by_dataset(pools).items():
            if is_pixel:
                self._add("results", measurements.worst_table(dataset, own))
                transfers = measurements.transfer_table(self.study, threat, dataset, Unit.of(own))
                self._add("attacks", measurements.attack_table(dataset, own), transfers)
            elif dataset not in paper.DATASETS:
                self._add("normalized", measurements.attack_table(dataset, own))
        if is_pixel:
            self._add("results", figures.accuracy_curves(pools, self.styles), *ablation_figures(threat, pools))
            self._add("results", clean_against_robust(pools, self.styles))
            self._add("attacks", measurements.imbalance_table(threat, pools))
        self._add_papers(threat, compared if self.question == Question() else [])

    def _add_papers(self, threat: Threat, compared: list[Labelled]) -> None:
        """Under `pixel` they would repeat the worst case with weaker attacks, and are files only."""
        is_shown = threat == paper.NORMALIZED
        for number in paper.TABLES:
            tables = paper.attack_tables(self.study, threat, number)
            self._add(f"Table {number}" if is_shown else "files", *tables[:1])
            self._add("files", *tables[1:])
        datasets = {pair.group.setup["dataset"] for each in compared for pair in each.comparison.pairs}
        if datasets.isdisjoint(paper.DATASETS):
            return
        # With nothing to leave out, Figures 3 and 4 would repeat 1 and 2.
        for number in (1, 2, 3, 4) if "cifar100" in datasets else (1, 2):
            if every := [bars for each in compared if (bars := paper.Bars.of(each, number))]:
                drawing = figures.mean_ratios(threat, number, every, self.styles)
                self._add(f"Figure {number}" if is_shown else "files", drawing)
                self._add("files", paper.figure_table(threat, number, every))
        self._add("claims", paper.claims_table(compared) if is_shown else None)

    @property
    def items(self) -> list[Table | Drawing]:
        return [item for section in self.sections.values() for item in section]

    def files(self) -> dict[str, str | bytes]:
        rows, compared = Rows(self.study), self.compared
        data = {"results": rows.results(), "curves": rows.curves(), "per_class": rows.per_class()}
        data |= {"contrasts": contrasts.contrast_rows(compared), "contrasts_by_cell": contrasts.cell_rows(compared)}
        files: dict[str, str | bytes] = {f"{name}.csv": csv_text(frame) for name, frame in data.items() if len(frame)}
        for item in self.items:
            if isinstance(item, Table):
                formats = {"csv": item.csv(), "md": item.markdown(), "tex": latex(item)}
                files |= {f"tables/{item.name}.{suffix}": text for suffix, text in formats.items()}
            else:
                files |= {f"figures/{item.name}.png": item.png, f"figures/{item.name}.pdf": item.pdf}
        return files | {"tables/all.tex": latex_document([str(files[name]) for name in files if name.endswith(".tex")])}
