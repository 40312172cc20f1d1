# A toy, not a simulation: three kinds of neutrino interaction, seen in two views.
samples:
  nue: {generate: {type: neutrinos, interaction: nue, events: 4000}}
  numu: {generate: {type: neutrinos, interaction: numu, events: 4000}}
  neutral: {generate: {type: neutrinos, interaction: neutral, events: 4000}}
define:
  top: image(view_xz, 24, 24)
  side: image(view_yz, 24, 24)
inputs: [top, side]
model: {type: cnn, block: inception, filters: [16, 32]}
train: {epochs: 10}
split: {test: 0.25}
report: {label: Toy}
