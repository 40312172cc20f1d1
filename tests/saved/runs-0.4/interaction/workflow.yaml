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
  type: interaction
  hidden:
  - 4
  nodes: 4
  depth: 1
  packed: true
  anchors: 32
  activation: silu
  dropout: 0.0
train:
  steps: 60
  batch_size: 15
  optimizer: muon
  learning_rate: 0.016
  schedule: linear
  weight_decay: 1.0
  averaging: 0.99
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
