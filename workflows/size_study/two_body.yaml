# Study 4 of the network-size paper: the mass and the parent's four-vector, from two daughters.
#   hepnn scan workflows/size_study/two_body.yaml [--preset paper]
samples:
  pairs:
    generate:
      type: vectors
      events: 510000
      ranges: {a_pt: [20, 200], a_eta: [-2.5, 2.5], a_phi: [-3.14159, 3.14159],
               b_pt: [20, 200], b_eta: [-2.5, 2.5], b_phi: [-3.14159, 3.14159]}
inputs: [a, b]
targets: {mass: (a + b).mass}
model: {type: dnn, hidden: [128, 128, 128], activation: relu, features: cartesian}
train: {steps: 6000}
split: {test: 0, validation: 10000}
scan:
  trials: 2
  targets:
    mass: {mass: (a + b).mass}
    parent: {parent: a + b}
  model.features: [cartesian, polar]
  model.hidden: [[8], [32, 32, 32], [64, 64, 64], [128, 128, 128]]

presets:
  paper:
    samples.pairs.generate.events: 1010000
    split.validation: 10000
    scan.trials: 5
    model.init: glorot
    train:
      optimizer: adam
      learning_rate: 0.001
      schedule: constant
      weight_decay: 0
      averaging: 0
      revive: false
      precision: float32
      batch_size: 1000
      epochs: 5000
      patience: 5000
