"""The seven features, and a network's scores, as an uproot and vector loop in float32.

Arguments: the input, the output, the threads, and perhaps a run whose networks score the events.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import awkward as ak
import numpy as np
import uproot
import vector

STEP = 100_000
BRANCHES = ["Muon_pt", "Muon_eta", "Muon_phi", "Muon_mass", "Jet_pt", "Jet_eta", "MET_pt"]


def chunks(path, threads, extra=()):
    """Each chunk's arrays, its mask of selected events, and their features."""
    tree = uproot.open(path, array_cache=None)["Events"]

    def chunk(start):
        a = tree.arrays([*BRANCHES, *extra], entry_start=start, entry_stop=start + STEP)
        muons = vector.zip({key: a[f"Muon_{key}"] for key in ("pt", "eta", "phi", "mass")})[
            a.Muon_pt > 20
        ]
        keep = ak.num(muons) >= 2
        first, second = muons[keep, 0], muons[keep, 1]
        jets, pair = a.Jet_pt[(a.Jet_pt > 30) & (abs(a.Jet_eta) < 2.4)][keep], first + second
        columns = [
            pair.mass,
            pair.pt,
            first.deltaR(second),
            ak.sum(jets, 1),
            ak.num(jets),
            first.pt,
            a.MET_pt[keep],
        ]
        return a, keep.to_numpy(), np.stack([x.to_numpy() for x in columns], axis=1, dtype="f4")

    with ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 else map)(chunk, range(0, tree.num_entries, STEP))


def features(path, threads):
    return np.concatenate([matrix for _, _, matrix in chunks(path, threads)])


def scorer(run):
    """The same modules, as any torch script would call them."""
    import torch

    import hepnn

    networks = hepnn.load(run).model.scorers

    @torch.no_grad()
    def score(matrix, event):
        result = np.empty((len(matrix), 1), "f4")
        for fold, network in enumerate(networks):
            rows = np.flatnonzero(event % len(networks) == fold)
            for start in range(0, len(rows), 4096):
                part = rows[start : start + 4096]
                result[part] = network({"features": torch.from_numpy(matrix[part])}).numpy()
        return result

    return score


def main(source, target, threads, run=None):
    score = run and scorer(run)
    with uproot.recreate(target, compression=uproot.ZSTD(1)) as file:
        tree = None
        for arrays, keep, matrix in chunks(source, int(threads), ["event"] if run else []):
            matrix = score(matrix, arrays.event.to_numpy()[keep]) if run else matrix
            columns = np.full((matrix.shape[1], len(keep)), np.nan, "f4")
            columns[:, keep] = matrix.T
            block = {f"x{k}": column for k, column in enumerate(columns)} | {"selected": keep}
            tree = (
                tree
                if tree is not None
                else file.mktree("out", {n: x.dtype for n, x in block.items()})
            )
            tree.extend(block)


if __name__ == "__main__":
    main(*sys.argv[1:])
