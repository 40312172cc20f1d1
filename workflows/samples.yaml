# Makes the toy files in data-samples/:
#   hepnn generate workflows/samples.yaml --output data-samples --overwrite
samples:
  resonance:                     # a Z-like particle decaying to two muons
    generate: {type: decays, events: 8000, seed: 1, mass: 91.19, width: 2.5, pt: 40, rapidity: 0.9, smear: 0.04}
  continuum:                     # muon pairs with a falling mass spectrum
    generate: {type: decays, events: 12000, seed: 2, mass: [50, 200], slope: 0.025, pt: 22, rapidity: 1.3, smear: 0.04}
inputs: [Daughter]
