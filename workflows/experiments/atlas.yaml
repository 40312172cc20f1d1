# ATLAS: quark against gluon jets in PHYSLITE, with one row for each jet. Put the file in this folder,
# or point `files` at yours. The fold follows eventNumber.
samples:
  simulation: {files: physlite.root, weight: 1}   # in place of the first of mcEventWeights
particles:
  jets: {from: AnalysisJets, units: MeV, where: pt > 25 and abs(eta) < 2.5}
each: {jet: jets}
classes:
  quark: 1 <= jet.PartonTruthLabelID <= 5
  gluon: jet.PartonTruthLabelID == 21
signal: quark
inputs:
  - jet.pt
  - jet.mass
  - jet.NumTrkPt1000[0]     # for the first primary vertex
  - jet.TrackWidthPt1000[0]
