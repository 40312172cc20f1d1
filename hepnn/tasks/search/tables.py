"""A search's metrics as the report's headline and tables."""

from hepnn.core.tables import ReportTable
from hepnn.evaluation.metrics import Metrics, estimate


def search_headline(metrics: Metrics, averaged: bool) -> list[tuple[str, str]]:
    """If `averaged`, the AUC is the mean of several."""
    test = metrics["test"]
    signal = test["roc"].get("name", metrics["classes"][0])
    half = next(point for point in test["working_points"] if point["signal_efficiency"] == 0.5)
    lines = [
        ("Mean test AUC" if averaged else "Test AUC", str(estimate(test, "auc"))),
        (f"Rejection at 50% {signal} efficiency", _rejection(half)),
    ]
    if (best := test["best_cut"])["significance"] is not None and _has_yields(metrics):
        whose = f" of {best['guessed_signal']}" if best.get("guessed_signal") else ""
        name = f"{merit_name(best)}{whose} at the best cut"
        unit = " σ" * (best.get("kind") != "punzi")
        lines.append((name, f"{estimate(best, 'significance')}{unit}"))
    return lines


def _has_yields(metrics: Metrics) -> bool:
    """A run of format 1 has a significance whatever its weights were."""
    if "checks" in metrics or metrics["test"]["best_cut"].get("assumed_yields"):
        return True
    raw = (None, "weight", "genWeight")
    return any(s["cross_section"] or s["weight"] not in raw for s in metrics["samples"].values())


def merit_name(best_cut: Metrics) -> str:
    names = {"ams": "AMS", "punzi": "Punzi's figure of merit"}
    return names.get(best_cut.get("kind", ""), "Significance")


def _rejection(point: Metrics) -> str:
    return "no background left" if point["rejection"] is None else str(estimate(point, "rejection"))


def search_tables(metrics: Metrics) -> list[ReportTable]:
    test = metrics["test"]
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
