"""Metrics as the report's and the terminal's tables."""

from hepnn.core.tables import ReportTable
from hepnn.evaluation.metrics import Metrics, estimate, metric_label
from hepnn.tasks.catalogue import TASKS
from hepnn.training.extensions.catalogue import extension_tables


def headline(metrics: Metrics) -> list[tuple[str, str]]:
    if not metrics["test"]["events"]:
        return [("Validation loss", str(estimate(metrics["validation"], "loss")))]
    return TASKS[metrics["task"]].headline(metrics)


def result_tables(metrics: Metrics) -> list[ReportTable]:
    return TASKS[metrics["task"]].tables(metrics) if metrics["test"]["events"] else []


def comparison_tables(metrics: Metrics) -> list[ReportTable]:
    """Of what the training's extensions achieved."""
    return extension_tables(metrics, TASKS[metrics["task"]].metric_name)


def training_tables(metrics: Metrics) -> list[ReportTable]:
    key = TASKS[metrics["task"]].metric_name
    rows = [
        [
            str(k),
            f"{f['training_events']:,}",
            f"{f['validation_events']:,}",
            f"{f['best_epoch']:.3g}",
            str(estimate(f, key)),
        ]
        for k, f in enumerate(metrics["folds"])
    ]
    ids = metrics["event_id"]
    note = f"The fold is a hash of {ids if isinstance(ids, str) else ', '.join(ids)}."
    header = [
        "Fold",
        "Training events",
        "Validation events",
        "Epoch kept",
        f"Test {metric_label(key)}",
    ]
    tables = [ReportTable("Networks", header, rows, note)]
    if check := metrics.get("overtraining"):
        tests = check.get("kolmogorov_smirnov", {})
        header = [
            f"Training {metric_label(key)}",
            f"Test {metric_label(key)}",
            *(f"KS p-value, {n}" for n in tests),
        ]
        row = [str(estimate(check[name], key)) for name in ("train", "test")]
        row += [f"{test['p_value']:.2g}" for test in tests.values()]
        note = "For the first network. The results use only test events."
        tables.append(ReportTable("Overtraining", header, [row], note))
    return tables


def sample_table(metrics: Metrics) -> ReportTable:
    rows = [
        [
            name,
            sample["use"],
            f"{sample['events']:,}",
            f"{sample['negative_weights']:,}",
            str(estimate(sample, "yield")),
            sample["weight"] or "1",
            f"{sample['cross_section']:g}" if sample["cross_section"] else "–",
            f"{sample['sum_of_weights']:.7g}, from {sample['sum_of_weights_from']}"
            if sample["sum_of_weights"]
            else "–",
        ]
        for name, sample in metrics["samples"].items()
    ]
    cut = [f"{name} in {count:,} events" for name, count in metrics["truncated"].items() if count]
    note = f"Lists longer than the network sees: {'; '.join(cut)}." if cut else ""
    header = ["Sample", "Use", "Selected", "Negative weights", "Yield", "Weight", "σ [pb]", "Σw"]
    return ReportTable("Samples", header, rows, note)


def cutflow_tables(cutflow: Metrics) -> list[ReportTable]:
    tables = []
    for name, lines in cutflow.items():
        rows = [
            [
                line["cut"],
                f"{line['events']:,}",
                f"{before['events'] - line['events']:,}",
                f"{line['missing']:,}",
                str(estimate(line, "yield")),
            ]
            for before, line in zip([lines[0], *lines], lines, strict=False)
        ]
        for row in rows:
            row[2] = "0" if row[0].startswith("each of ") else row[2]
        header = ["Cut", "Pass", "Fail", "Of those, by a missing value", "Yield"]
        tables.append(ReportTable(f"Cut flow of {name}", header, rows))
    return tables
