samples:
  s:
    files:
    - $HERE/s_jets.root
    columns: []
    use: train
    parameters: {}
    select: []
    rename: {}
    defaults: {}
  b:
    files:
    - $HERE/b_jets.root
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
  nodes: 4
  depth: 2
  members: 2
  bins: 64
  curves: 3
  activation: relu
  dropout: 0.0
  features: polar
train:
  steps: 60
  batch_size: 15
  optimizer: muon
  learning_rate: 0.004993328882953068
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
  event_id:
  - event
report:
  style: plain
  label: ''
  blind: true
  background_uncertainty: 0.0
  significance: asimov
variations: {}
memory: 0.25
