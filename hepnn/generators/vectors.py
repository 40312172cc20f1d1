"""Random vectors in given ranges."""

from typing import Any

import numpy as np

from hepnn.generators.toys import ToyReader
from hepnn.workflow.generators import Vectors


class VectorsReader(ToyReader):
    def generate(self, random: np.random.Generator, events: int) -> dict[str, Any]:
        settings = self.source.generator
        assert isinstance(settings, Vectors)
        return {name: random.uniform(*limits, events) for name, limits in settings.ranges.items()}
