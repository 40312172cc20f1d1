# W against QCD jet images from Pythia, at generator level. Needs the `pythia` extra.
samples:
  w:
    label: signal
    generate:
      type: pythia
      events: 10000
      settings:
        - Beams:eCM = 14000
        - PartonLevel:MPI = off
        - PhaseSpace:pTHatMin = 240
        - PhaseSpace:pTHatMax = 330
        - WeakDoubleBoson:ffbar2WW = on
        - 24:onMode = off
        - 24:onIfAny = 1 2 3 4
      jets: {radius: 1.0, min_pt: 250, max_pt: 300, max_eta: 2, match: [24]}
  qcd:
    label: background
    generate:
      type: pythia
      events: 10000
      settings:
        - Beams:eCM = 14000
        - PartonLevel:MPI = off
        - PhaseSpace:pTHatMin = 240
        - PhaseSpace:pTHatMax = 330
        - HardQCD:all = on
      jets: {radius: 1.0, min_pt: 250, max_pt: 300, max_eta: 2}

particles:
  jets:
    from: Jet
    constituents: {from: Constituent, index: jet}
each: {jet: jets}
inputs: [jet.constituents]
model: {type: cnn, pixels: 25, width: 2.0}
train: {reweight: [jet.pt]}
spectators: [jet.mass]
split: {test: 0.25}
report: {label: Pythia 8 at generator level, energy: 14}

presets:
  decorrelated:   # a tagger that leaves the background's jet mass as it is
    train.decorrelate: jet.mass
