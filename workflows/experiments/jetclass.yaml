# JetClass-II: resonances against QCD, with one jet in each entry. Put jetclass2.parquet in this folder.
# The first JetClass has the same part_* branches in ROOT files, and flags such as label_QCD.
samples:
  jets: {files: jetclass2.parquet}
classes:
  signal: jet_label < 161
  background: jet_label >= 161
particles:
  constituents:
    from: part
    attributes: [charge, isElectron, isMuon, isPhoton, isChargedHadron, isNeutralHadron, d0val, dzval]
    max: 128
inputs: [constituents]
spectators: [jet_sdmass]
