# The UCI HIGGS benchmark from raw four-vectors. Put higgs_a.root and higgs_b.root beside this file,
# or pass their paths with --set samples.signal.files=... and --set samples.background.files=...
# The files hold rescaled columns; the factors bring them back to about GeV and radians.
samples:
  signal: {files: higgs_?.root, tree: sig_tree, rename: &names {jet1_b-tag: jet1_btag, jet2_b-tag: jet2_btag, jet3_b-tag: jet3_btag, jet4_b-tag: jet4_btag}}
  background: {files: higgs_?.root, tree: bkg_tree, rename: *names}
particles:
  lepton: {pt: 72.8 * lepton_pT, eta: 1.027 * lepton_eta, phi: 1.802 * lepton_phi}
  met: {pt: 62 * missing_energy_magnitude, phi: 1.802 * missing_energy_phi}
  j1: {pt: 135.6 * jet1_pt, eta: 0.842 * jet1_eta, phi: 1.802 * jet1_phi, attributes: {btag: jet1_btag / 2.173}}
  j2: {pt: 105.8 * jet2_pt, eta: 0.858 * jet2_eta, phi: 1.802 * jet2_phi, attributes: {btag: jet2_btag / 2.215}}
  j3: {pt: 75.9 * jet3_pt, eta: 0.916 * jet3_eta, phi: 1.802 * jet3_phi, attributes: {btag: jet3_btag / 2.548}}
  j4: {pt: 54.7 * jet4_pt, eta: 1.001 * jet4_eta, phi: 1.802 * jet4_phi, attributes: {btag: jet4_btag / 3.102}}
  jets: {from: [j1, j2, j3, j4]}
inputs: [lepton, met, jets]
split: {test: 0.15}
