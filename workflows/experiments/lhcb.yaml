# LHCb: simulated B → Kπ against the data's upper sideband, from DecayTreeTuple. Put mc.root and
# data.root in this folder. The ntuples are the input trees with the score added.
samples:
  signal:
    files: mc.root
    tree: Tuple/DecayTree
    select: B_BKGCAT in [0, 10, 50]
  background:
    files: data.root
    tree: Tuple/DecayTree
    collisions: true
    select: B_M > 5500
particles:
  b: {from: B, units: MeV}
inputs:
  - b.pt
  - B_DIRA_OWNPV
  - log(B_IPCHI2_OWNPV)
  - log(min(K_IPCHI2_OWNPV, pi_IPCHI2_OWNPV))
spectators: [B_M]
split: {event_id: [runNumber, eventNumber]}
keep: ["*"]
