# Study 3 of the network-size paper: a vector to its squared magnitude.
#   hepnn scan workflows/size_study/magnitude.yaml [--preset paper]
samples:
  vectors:
    generate: {type: vectors, events: 510000}
inputs: [px, py, pz]
targets: {p2: px^2 + py^2 + pz^2}
model: {hidden: [251, 251], activation: relu}
train: {steps: 6000}
split: {test: 0, validation: 10000}
scan:
  trials: 3
  model.hidden: [[12, 12], [25, 25], [50, 50], [100, 100], [500, 3], [251, 251]]

presets:
  paper:
    samples.vectors.generate.events: 1010000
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
