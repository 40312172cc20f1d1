"""A finished run."""

from __future__ import annotations

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hepnn.core.errors import InputError, suggestion
from hepnn.core.progress import ProgressLike, showing
from hepnn.evaluation.metrics import Metrics
from hepnn.runs.ntuples import read_ntuples
from hepnn.workflow.loading import Overrides
from hepnn.writers.folders import stored_metrics

if TYPE_CHECKING:
    from hepnn.fits.fit import Fit
    from hepnn.fits.templates import Filled
    from hepnn.inference.predictor import Predictor


@dataclass(frozen=True)
class Plot:
    """One of a run's plots. A notebook shows it.

    Attributes:
        path: The PNG file. The PDF is beside it.
    """

    path: Path

    def _repr_png_(self) -> bytes:
        return self.path.read_bytes()


class Run:
    """Any finished run. A notebook shows its report.

    Args:
        path: The run's folder.
        samples: The arrays of each sample that was trained from memory. Only `evaluate`, `report`,
            `templates` and `fit` need them, and the run that `train` returns has them.

    Attributes:
        metrics: The content of metrics.json.

    Examples:
        >>> import hepnn
        >>> run = hepnn.Run("runs/quickstart")
        >>> area = run.metrics["test"]["auc"]
        >>> run.plots["roc"].path.name
        'roc.png'
    """

    def __init__(
        self, path: str | os.PathLike[str], samples: Mapping[str, Any] | None = None
    ) -> None:
        self.path, self._arrays = Path(path), dict(samples or {})
        self._folder = self.path.absolute()
        self.metrics: Metrics = stored_metrics(self.path)
        if "test" not in self.metrics:
            raise InputError(f"{path} is a scan or a comparison, not a run")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self._folder)

    def _repr_html_(self) -> str | None:
        """In a frame, so that the report's style doesn't reach the notebook."""
        if not (report := self._current / "report.html").exists():
            return None
        page = html.escape(report.read_text(encoding="utf-8"))
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'

    @property
    def _current(self) -> Path:
        """The folder, as long as it holds the run whose metrics these are."""
        if stored_metrics(self._folder).get("fingerprint") != self.metrics.get("fingerprint"):
            raise InputError(f"{self.path} has been replaced by another run; open it again")
        return self._folder

    @cached_property
    def predictor(self) -> Predictor:
        """Its networks, to score other events with."""
        from hepnn.inference.predictor import load

        return load(self._current)

    @property
    def plots(self) -> dict[str, Plot]:
        """Its plots by name, such as `roc` and `loss`."""
        return {path.stem: Plot(path) for path in sorted(self._current.glob("plots/*.png"))}

    def scores(self, sample: str) -> dict[str, Any]:
        """A sample's ntuples, joined in the order of its files.

        Args:
            sample: Its name in the workflow.

        Returns:
            Each branch, with an entry for every event of the sample, in their order. Where
                `selected` is false the outputs are NaN, and where `fold` is −1 the network trained
                on the event. The values are NumPy arrays, or awkward arrays for lists.

        Examples:
            >>> import hepnn
            >>> scores = hepnn.Run("runs/quickstart").scores("resonance")
            >>> tested = scores["selected"] & (scores["fold"] >= 0)
            >>> passing = scores["weight"][tested & (scores["score"] > 0.9)].sum()
        """
        if sample not in (samples := self.metrics["samples"]):
            raise InputError(
                f"the run has no sample '{sample}'. {suggestion(str(sample), samples)}"
            )
        return read_ntuples(self._current / "ntuples" / sample, samples[sample]["files"])

    def evaluate(self, overrides: Overrides = None, *, progress: ProgressLike = None) -> Metrics:
        """Work the metrics out again from the networks and the inputs, and write nothing.

        Args:
            overrides: Changes to the keys under `report`, such as `{"report.yields": [10, 500]}`.
            progress: As for `train`.
        """
        from hepnn.runs.repeating import evaluated_again

        with (
            showing(progress) as shown,
            evaluated_again(self._current, overrides, self._arrays, shown) as done,
        ):
            return done[1]

    def report(self, overrides: Overrides = None, *, progress: ProgressLike = None) -> Path:
        """Draw the plots and the report again, as `hepnn report` does. All else stays as it is.

        Args:
            overrides: Changes to the keys under `report`, for this drawing alone.
            progress: As for `train`.

        Returns:
            The path of report.html.

        Examples:
            >>> import hepnn
            >>> hepnn.Run("runs/quickstart").report({"report.style": "CMS"}).name
            'report.html'
        """
        from hepnn.runs.repeating import report_again

        with showing(progress) as shown:
            report_again(self._current, overrides, self._arrays, shown)
        return self.path / "report.html"

    def templates(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        overrides: Overrides = None,
        overwrite: bool = False,
        progress: ProgressLike = None,
    ) -> Filled:
        """Write fit histograms and a pyhf workspace, as `hepnn templates` does.

        Args:
            output: The folder for them. Default: `templates` inside the run.
            overrides: Changes to `templates`, `signal` and `report.blind`.
            overwrite: Replace earlier templates there.
            progress: As for `train`.

        Examples:
            >>> import hepnn
            >>> filled = hepnn.Run("runs/quickstart").templates(overrides={"templates.bins": 5})
            >>> list(filled.channels)
            ['all']
        """
        from hepnn.fits.templates import templates

        with showing(progress) as shown:
            return templates(
                self._current,
                output,
                overrides=overrides,
                overwrite=overwrite,
                progress=shown,
                arrays=self._arrays,
            )

    def fit(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        overrides: Overrides = None,
        overwrite: bool = False,
        progress: ProgressLike = None,
    ) -> Fit:
        """Fill the templates and fit them, as `hepnn fit` does. It needs the `fit` extra.

        Args:
            output: The folder for the result. Default: `fit` inside the run.
            overrides: Changes to `templates`, `signal` and `report`.
            overwrite: Replace an earlier fit there.
            progress: As for `train`.

        Examples:
            >>> import hepnn
            >>> fitted = hepnn.Run("runs/quickstart").fit()
            >>> len(fitted.metrics["expected_limit_bands"])
            5
        """
        from hepnn.fits.fit import fit

        target = Path(output or self._folder / "fit")
        with showing(progress) as shown:
            return fit(self._current, target, overrides, overwrite, shown, self._arrays)

    def export(
        self,
        output: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        progress: ProgressLike = None,
    ) -> list[Path]:
        """Write the networks as ONNX and the rest as C++, as `hepnn export` does. It needs the
        `onnx` extra.

        Args:
            output: The folder for `fold<k>.onnx`, `inputs.json` and `<the run's name>.h`.
            overwrite: Replace an earlier export there.
            progress: As for `train`.

        Returns:
            The files.
        """
        from hepnn.export.networks import export

        with showing(progress) as shown:
            return export(self._current, output, overwrite=overwrite, progress=shown)
