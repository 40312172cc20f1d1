# Top against QCD jets from Pythia, at generator level. Needs the `pythia` extra.
# Try --set model.type=cnn, lstm, siamese or dnn, and compare the runs with `hepnn compare`.
samples:
  top:
    label: signal
    generate:
      type: pythia
      events: 20000
      settings:
        - Beams:eCM = 14000
        - PartonLevel:MPI = off
        - PhaseSpace:pTHatMin = 500
        - PhaseSpace:pTHatMax = 700
        - Top:gg2ttbar = on
        - Top:qqbar2ttbar = on
        - 24:onMode = off
        - 24:onIfAny = 1 2 3 4 5
      jets: {radius: 0.8, min_pt: 550, max_pt: 650, max_eta: 2, match: [6], contained: true}
  qcd:
    label: background
    generate:
      type: pythia
      events: 20000
      settings:
        - Beams:eCM = 14000
        - PartonLevel:MPI = off
        - PhaseSpace:pTHatMin = 500
        - PhaseSpace:pTHatMax = 700
        - HardQCD:all = on
      jets: {radius: 0.8, min_pt: 550, max_pt: 650, max_eta: 2}

particles:
  jets:
    from: Jet
    constituents: {from: Constituent, index: jet, sort: pt, max: 100}
each: {jet: jets}
inputs: [jet.constituents]
spectators: [jet.mass]
split: {test: 0.2, validation: 0.05}
report: {label: Pythia 8 at generator level, energy: 14}
