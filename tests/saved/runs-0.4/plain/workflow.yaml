samples:
  s:
    files:
    - $HERE/s_plain.root
    columns: []
    use: train
    parameters: {}
    select: []
    rename: {}
    defaults: {}
  b:
    files:
    - $HERE/b_plain.root
    columns: []
    use: train
    parameters: {}
    select: []
    rename: {}
    defaults: {}
particles:
  jets:
    from:
    - Jet
    attributes:
      btag: btag
    where: []
    clean: {}
    max: 3
define: {}
select: []
missing: []
each: {}
inputs:
- jets
- rho
keep: []
task: classify
targets: {}
classes: {}
signal:
- s
spectators: []
model:
  type: dnn
  hidden:
  - 4
  activation: relu
  dropout: 0.0
  features: auto
train:
  steps: 60
  batch_size: 14
  optimizer: muon
  learning_rate: 0.01
  schedule: linear
  weight_decay: 0.1
  averaging: 0.97
  patience: 10
  loss: cross_entropy
  negative_weights: signed
  reweight: {}
  decorrelate: {}
  extensions: {}
  precision: bfloat16
  device: cpu
  seed: 0
  checkpoint: 30.0
split:
  folds: 2
  validation: 0.1
report:
  style: plain
  label: ''
  blind: true
  background_uncertainty: 0.0
  significance: asimov
variations: {}
memory: 0.25
