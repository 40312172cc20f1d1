# Learns the true parent's four-vector from its smeared daughters' pT, η, φ and mass.
samples:
  pairs:
    generate: {type: decays, events: 60000, mass: 91.19, width: 2.5, smear: 0.05}
particles:
  daughters: {from: Daughter}
  truth: {from: Parent}
inputs: [daughters]
targets:
  parent: truth
model: {type: dnn, features: polar}
report: {label: Toy simulation}
