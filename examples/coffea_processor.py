"""Histograms a run's score in coffea: python coffea_processor.py RUN FILE..."""

import sys

import hist
from coffea import processor
from coffea.nanoevents import NanoAODSchema

import hepnn


class ScoreHistogram(processor.ProcessorABC):
    def __init__(self, run):
        # It pickles as its path, and each worker loads the networks once.
        self.predictor = hepnn.load(run)

    def process(self, events):
        result = self.predictor.predict(events)
        selected = result["selected"]
        scores = hist.Hist.new.Regular(20, 0, 1, name="score").Weight()
        scores.fill(result["score"][selected], weight=events.genWeight[selected])
        return {"score": scores}

    def postprocess(self, accumulator):
        return accumulator


def main(run, files, executor=None, chunksize=100_000):
    runner = processor.Runner(
        executor or processor.FuturesExecutor(workers=2), schema=NanoAODSchema, chunksize=chunksize
    )
    return runner({"sample": files}, treename="Events", processor_instance=ScoreHistogram(run))[
        "score"
    ]


if __name__ == "__main__":
    print(main(sys.argv[1], sys.argv[2:]))
