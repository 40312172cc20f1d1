# Study 2 of the network-size paper: a vector to the squares of its components.
#   hepnn scan workflows/size_study/squares.yaml [--preset paper]
samples:
  vectors:
    generate: {type: vectors, events: 1010000}
inputs: [px, py, pz]
targets: {px2: px^2, py2: py^2, pz2: pz^2}
model: {hidden: [100], activation: relu}
split: {test: 0, validation: 10000}
scan:
  trials: 5
  model.hidden: [[10], [25], [35], [50], [100], [150]]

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
