samples:
  s:
    files:
    - $HERE/s_jets.root
    columns: []
    use: test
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
task: reconstruct
targets: {}
classes: {}
signal: []
spectators: []
model:
  type: autoencoder
  hidden:
  - 4
  activation: silu
  dropout: 0.0
  features: auto
  latent: 2
  write_latent: true
train:
  steps: 60
  batch_size: 8
  optimizer: muon
  learning_rate: 0.01
  schedule: linear
  weight_decay: 0.05
  averaging: 0.97
  patience: 10
  negative_weights: signed
  reweight: {}
  decorrelate: {}
  extensions: {}
  precision: float32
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
