"""How long work tells a caller where it stands."""


class Progress:
    """Shows nothing. The command line overrides both methods."""

    def start(self, stage: str, total: int | None) -> None:
        """A new stage of `total` units of work begins."""

    def advance(self, units: int, note: str = "") -> None:
        """More units of the current stage are done."""


SILENT = Progress()
