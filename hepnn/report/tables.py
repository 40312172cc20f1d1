"""Metrics as the report's and the terminal's tables."""

from hepnn.core.tables import ReportTable
from hepnn.runs.evaluation import estimate
from hepnn.tasks.search.curves import Metrics


def headline(metrics: Metrics) -> list[tuple[str, str]]:
    test = metrics["test"]
    if not test["events"]:
        return [("Validation loss", str(estimate(metrics["validation"], "loss")))]
    if metrics["task"] == "regress":
        targets = list(test["targets"].items())
        figures = [
            (f"{name} resolution", str(estimate(m, "resolution"))) for name, m in targets[:4]
        ]
        if len(targets) == 1:
            figures.append((f"{targets[0][0]} bias", str(estimate(targets[0][1], "bias"))))
        return figures
    errors = [("Reconstruction error", str(estimate(test, "mse")))] if "mse" in test else []
    if "auc" not in test:
        return errors
    signal = test["roc"].get("name", metrics["classes"][0])
    half = next(point for point in test["working_points"] if point["signal_efficiency"] == 0.5)
    figures = [
        (
            "Test AUC" if errors or len(test.get("classes", [0])) == 1 else "Mean test AUC",
            str(estimate(test, "auc")),
        ),
        (f"Rejection at 50% {signal} efficiency", _rejection(half)),
    ]
    if (best := test["best_cut"])["significance"] is not None and _has_yields(metrics):
        whose = f" of {best['guessed_signal']}" if best.get("guessed_signal") else ""
        name = f"{merit_name(best)}{whose} at the best cut"
        figures.append((name, f"{estimate(best, 'significance')} σ"))
    return figures + errors


def _has_yields(metrics: Metrics) -> bool:
    """A run of format 1 has a significance whatever its weights were."""
    if "checks" in metrics or metrics["test"]["best_cut"].get("assumed_yields"):
        return True
    raw = (None, "weight", "genWeight")
    return any(s["cross_section"] or s["weight"] not in raw for s in metrics["samples"].values())


def merit_name(best_cut: Metrics) -> str:
    return "AMS" if best_cut.get("kind") == "ams" else "Significance"


def _rejection(point: Metrics) -> str:
    return "no background left" if point["rejection"] is None else str(estimate(point, "rejection"))


def result_tables(metrics: Metrics) -> list[ReportTable]:
    test = metrics["test"]
    if "auc" not in test and "targets" not in test:
        return []
    if metrics["task"] == "regress":
        keys = ("bias", "resolution", "mse")
        rows = [[name, *(str(estimate(m, k)) for k in keys)] for name, m in test["targets"].items()]
        note = "The mean, the standard deviation and the mean square of predicted − true."
        return [ReportTable("Residuals", ["Target", "Bias", "Resolution", "MSE"], rows, note)]
    points = [
        [
            f"{p['at_cut']['signal_efficiency']:.1%}",
            str(p["cut"]),
            str(estimate(p["at_cut"], "background_efficiency")),
            _rejection(p["at_cut"]),
        ]
        for p in test["working_points"]
    ]
    best = test["best_cut"]
    column = f"{best['output']} ≥"
    note = "The weighted share of the test events that pass, in the ntuples."
    if any(
        abs(p["at_cut"]["signal_efficiency"] - p["signal_efficiency"]) > 0.01
        for p in test["working_points"]
    ):
        note += " No cut gives the round efficiencies, so the rejection at the top is interpolated."
    header = ["Signal efficiency", column, "Background efficiency", "Rejection"]
    tables = [ReportTable("Working points", header, points, note)]
    if best["significance"] is not None:
        keys = ("signal", "background", "significance")
        row = [str(best["cut"]), *(str(estimate(best, key)) for key in keys)]
        header = [column, "Signal", "Background", merit_name(best)]
        tables.append(ReportTable("Best cut", header, [row], _best_cut_note(best)))
    return tables


def _best_cut_note(best: Metrics) -> str:
    signal, background = (
        " + ".join(
            name if abs(factor - 1) < 1e-6 else f"{factor:.6g} × {name}"
            for name, factor in best[key].items()
        )
        for key in ("signal_samples", "background_samples")
    )
    uncertainty = best["background_uncertainty"]
    return (
        f"The sums of weight in the ntuples, over the events that pass the cut and have fold ≥ 0. "
        f"Signal: {signal}. Background: {background}. They are taken as expected events"
        + (f", with {uncertainty * 100:g}% uncertainty on the background." if uncertainty else ".")
    )


def _distillation_tables(metrics: Metrics) -> list[ReportTable]:
    key = "auc" if metrics["task"] == "classify" else "mse"
    rows = [
        [name.title(), str(estimate(side, key)), f"{side['parameters']:,}"]
        + [f"{side[t] * 1e6:,.2f} µs" if t in side else "–" for t in ("latency", "time_per_event")]
        for name, side in metrics.get("distillation", {}).items()
    ]
    header = ["Network", f"Test {key.upper()}", "Parameters", "One event", "Per event of 1,000"]
    note = "On the same events. The times are of one network in torch, on this machine."
    return [ReportTable("Distillation", header, rows, note)] if rows else []


def _decorrelation_tables(metrics: Metrics) -> list[ReportTable]:
    if not (compared := metrics.get("decorrelation")):
        return []
    rows = [
        [f"{side.title()} the penalty", str(estimate(compared[side], "auc"))]
        + [
            "–"
            if shape["distance"] is None
            else f"{shape['distance']:.3f} (p = {shape['p_value']:.2g})"
            for shape in compared[side]["shapes"].values()
        ]
        for side in ("with", "without")
    ]
    header = ["Network", "AUC", *(f"KS distance in {name}" for name in compared["with"]["shapes"])]
    note = (
        f"Decorrelation cost an AUC of {estimate(compared, 'cost')}, on the test events of all "
        "folds. The distance is between the background that passes and that fails the cut at 50% "
        "signal efficiency."
    )
    return [ReportTable("Decorrelation", header, rows, note)]


def comparison_tables(metrics: Metrics) -> list[ReportTable]:
    return _distillation_tables(metrics) + _decorrelation_tables(metrics)


def training_tables(metrics: Metrics) -> list[ReportTable]:
    key = "auc" if metrics["task"] == "classify" else "mse"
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
    header = ["Fold", "Training events", "Validation events", "Epoch kept", f"Test {key.upper()}"]
    tables = [ReportTable("Networks", header, rows, note)]
    if check := metrics.get("overtraining"):
        tests = check.get("kolmogorov_smirnov", {})
        header = [
            f"{key.upper()} on training events",
            "On test events",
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
