# Study 1 of the network-size paper: a vector to itself, through three hidden nodes.
#   hepnn scan workflows/size_study/identity.yaml [--preset paper]
samples:
  vectors:
    generate: {type: vectors, events: 210000}
inputs: [px, py, pz]
targets: {x: px, y: py, z: pz}
model: {hidden: [3], activation: relu}
split: {test: 0, validation: 10000}
scan:
  trials: 5
  model.hidden: [[3]]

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
