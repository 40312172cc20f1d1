"""ROOT files as the experiments write them."""

import awkward as ak

from hepnn.core.conversion import to_awkward
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader


def test_references_read_as_the_unique_ids_of_their_objects(data):
    reader = open_reader(Source(str(data / "formats/delphes.root")))
    chunk = next(reader.chunks())
    flow = ["EFlowTrack", "EFlowPhoton", "EFlowNeutralHadron"]
    ids = ak.concatenate([to_awkward(chunk[f"{name}.fUniqueID"]) for name in flow], axis=1)
    references = to_awkward(chunk["Jet.Constituents"])
    assert references[0, 0].tolist() == [4060, 3549, 4053, 3561, 4054, 4056]
    assert all(set(ak.flatten(own)) <= set(all_) for own, all_ in zip(references, ids, strict=True))
    # A track points to the generated particle that made it.
    made_by = to_awkward(chunk["Track.Particle"])[0].tolist()
    particles = to_awkward(chunk["Particle.fUniqueID"])[0].tolist()
    assert made_by[:2] == [1317, 1318]
    assert set(made_by) <= set(particles)
    assert len(reader.chunk(0, 0)["Track.Particle"]) == 0
