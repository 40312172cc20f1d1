# Study 5 of the network-size paper: do two particles come from one parent?
#   hepnn scan workflows/size_study/one_parent.yaml [--preset paper]
# The background pairs daughters of different decays, so each particle's spectrum is the signal's.
# Every network has four hidden layers, and about 600, 2,400 or 9,600 parameters.
samples:
  signal:
    generate: {type: decays, events: 100000, mass: 91.19, width: 2.5}
  background:
    generate: {type: decays, events: 100000, mass: 91.19, width: 2.5, mixed: true}
particles:
  daughters: {from: Daughter}
inputs:
  - daughters[0]
  - daughters[1]
model: {type: siamese, activation: relu, features: cartesian}
train: {steps: 4000}
split: {test: 20000, validation: 10000}
scan:
  trials: 3
  variants:
    shared small: {model.particle_hidden: [11, 11], model.hidden: [11, 12]}
    separate small: {model.particle_hidden: [10, 10], model.hidden: [10, 7], model.shared: false}
    unstructured small: {model.type: dnn, model.hidden: [12, 12, 12, 13]}
    shared medium: {model.particle_hidden: [23, 23], model.hidden: [23, 26]}
    separate medium: {model.particle_hidden: [20, 20], model.hidden: [20, 23], model.shared: false}
    unstructured medium: {model.type: dnn, model.hidden: [26, 26, 26, 27]}
    shared large: {model.particle_hidden: [48, 48], model.hidden: [48, 47]}
    separate large: {model.particle_hidden: [42, 42], model.hidden: [42, 45], model.shared: false}
    unstructured large: {model.type: dnn, model.hidden: [54, 54, 54, 57]}

presets:
  paper:
    samples.signal.generate.events: 515000
    samples.background.generate.events: 515000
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
