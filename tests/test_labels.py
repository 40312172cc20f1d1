"""The experiment's label on a figure."""

import numpy as np
import pytest

from hepnn import plots


def label(figure):
    figure.canvas.draw()
    return [text for axes in figure.axes for text in axes.texts if text.get_text().strip()]


def shapes(names):
    x = np.linspace(0, 1, 50)
    return plots.input_shapes(dict.fromkeys(names, x), {"signal": x > 0}, np.ones(50))


@pytest.mark.parametrize("experiment", ["plain", "ATLAS", "CMS", "LHCb", "ALICE", "DUNE"])
def test_a_label_says_only_what_was_asked_and_fits(experiment):
    with plots.style(experiment):
        texts = [text.get_text() for text in label(shapes("a"))]
    assert texts == [experiment] * (experiment != "plain")
    with plots.style(experiment, "Work in progress $x^", 59.7, 13.6):
        texts = label(figure := shapes("a"))
        boxes = [text.get_window_extent() for text in texts]
    assert any("59.7" in text.get_text() and "13.6 TeV" in text.get_text() for text in texts)
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
