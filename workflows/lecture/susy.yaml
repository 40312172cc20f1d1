# The lecture's SUSY table: chargino pairs against WW, both to two leptons and missing energy.
#   hepnn scan workflows/lecture/susy.yaml
# Pythia 8 at generator level with toy smearing. Needs the `pythia`, `bdt` and `mt2` extras.
samples:
  charginos:
    label: signal
    generate:
      type: pythia
      events: 100000
      settings:
        - Beams:eCM = 8000
        - PartonLevel:MPI = off
        - HadronLevel:all = off
        - SUSY:qqbar2chi+chi- = on
        - SUSY:idA = 1000024
        - SUSY:idB = 1000024
        - 24:onMode = off
        - 24:onIfAny = 11 13
      # A wino of 200 GeV that decays to a W and a bino of 100 GeV. All else is heavy.
      slha: |
        BLOCK MODSEL
          1 0
        BLOCK MINPAR
          3 10
        BLOCK HMIX
          1 3000
          2 10
        BLOCK ALPHA
          -0.1
        BLOCK MASS
          1000022 100
          1000023 200
          1000024 200
          1000025 -3000
          1000035 3000
          1000037 3000
          1000001 5000
          1000002 5000
          1000003 5000
          1000004 5000
          1000005 5000
          1000006 5000
          2000001 5000
          2000002 5000
          2000003 5000
          2000004 5000
          2000005 5000
          2000006 5000
        BLOCK NMIX
          1 1 1
          2 2 1
          3 3 1
          4 4 1
        BLOCK UMIX
          1 1 1
          2 2 1
        BLOCK VMIX
          1 1 1
          2 2 1
        DECAY 1000022 0
        DECAY 1000024 0.01
          1 2 1000022 24
      jets: {radius: 0.4, min_pt: 15}
      record: final
      smear: 0.05
  ww:
    label: background
    generate:
      type: pythia
      events: 100000
      settings:
        - Beams:eCM = 8000
        - PartonLevel:MPI = off
        - HadronLevel:all = off
        - WeakDoubleBoson:ffbar2WW = on
        - 24:onMode = off
        - 24:onIfAny = 11 13
      jets: {radius: 0.4, min_pt: 15}
      record: final
      smear: 0.05
inputs: [event]
