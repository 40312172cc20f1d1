"""The luminosity blocks that an experiment has certified, as in CMS's golden JSON."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from hepnn.core.columns import Array
from hepnn.core.errors import WorkflowError
from hepnn.expressions.evaluation import Scope
from hepnn.workflow.json_files import read_json

_FILE = TypeAdapter(dict[NonNegativeInt, list[tuple[NonNegativeInt, NonNegativeInt]]])
PER_RUN = 2.0**32  # with runs below two million, float64 holds run and block exactly


@dataclass(frozen=True)
class LumiMask:
    ranges: tuple[tuple[int, int, int], ...]
    """Each one's run, first block and last block, in ascending order."""

    @classmethod
    def read(cls, path: str) -> "LumiMask":
        try:
            runs = _FILE.validate_python(read_json(path))
        except ValidationError:
            runs = {}
        if not (ranges := sorted((run, *ends) for run, own in runs.items() for ends in own)):
            raise WorkflowError(f'{path} isn\'t a mask of the form {{"run": [[first, last], ...]}}')
        return cls(tuple(ranges))

    def passing(self, events: Scope) -> Array:
        run, block = (events.numbers(name).floats() for name in ("run", "luminosityBlock"))
        runs, first, last = np.transpose(self.ranges)
        place = np.searchsorted(runs * PER_RUN + first, run * PER_RUN + block, "right")
        furthest = np.maximum.accumulate(np.r_[-1, runs * PER_RUN + last])  # ranges may overlap
        return np.asarray(run * PER_RUN + block <= furthest[place])
