# An autoencoder learns two-body decays, and flags what it can't reproduce.
samples:
  z: {generate: {type: decays, events: 30000, mass: 91.19, width: 2.5}}
  heavy: {generate: {type: decays, events: 3000, mass: 130}, use: test}
  unpaired: {generate: {type: decays, events: 3000, mass: 91.19, mixed: true}, use: test}
particles:
  muons: {from: Daughter, sort: pt}
inputs:
  - log(muons[0].pt)
  - log(muons[1].pt)
  - abs(delta_eta(muons[0], muons[1]))
  - abs(delta_phi(muons[0], muons[1]))
  - log(delta_r(muons[0], muons[1]))
task: reconstruct
model: {latent: 3, write_latent: true}
report: {label: Toy simulation}
