# ALICE: simulated D⁰ against the data's sidebands, in O2's derived data. Put mc.root and data.root in
# this folder. The glob joins the table of all data frames.
samples:
  signal:
    files: mc.root
    tree: DF_*/O2hfcandlite
    select: fFlagMc != 0
  background:
    files: data.root
    tree: DF_*/O2hfcandlite
    collisions: true
    select: abs(fM - 1.865) > 0.08
inputs: [fPt, fDecayLength, fCpa]
spectators: [fM]
keep: [fM, fPt]
