# The lecture's HIGGS table. With higgs_a.root and higgs_b.root in this folder:
#   hepnn scan workflows/lecture/higgs.yaml
# With the full HIGGS.csv.gz of the UCI repository here instead, add: --preset full
samples:
  signal: {files: higgs_?.root, tree: sig_tree, rename: &names {jet1_b-tag: jet1_btag, jet2_b-tag: jet2_btag, jet3_b-tag: jet3_btag, jet4_b-tag: jet4_btag}}
  background: {files: higgs_?.root, tree: bkg_tree, rename: *names}
# The files hold rescaled columns; the factors bring them back to about GeV and radians.
particles:
  lepton: {pt: 72.8 * lepton_pT, eta: 1.027 * lepton_eta, phi: 1.802 * lepton_phi}
  met: {pt: 62 * missing_energy_magnitude, phi: 1.802 * missing_energy_phi}
  j1: {pt: 135.6 * jet1_pt, eta: 0.842 * jet1_eta, phi: 1.802 * jet1_phi, attributes: {btag: jet1_btag / 2.173}}
  j2: {pt: 105.8 * jet2_pt, eta: 0.858 * jet2_eta, phi: 1.802 * jet2_phi, attributes: {btag: jet2_btag / 2.215}}
  j3: {pt: 75.9 * jet3_pt, eta: 0.916 * jet3_eta, phi: 1.802 * jet3_phi, attributes: {btag: jet3_btag / 2.548}}
  j4: {pt: 54.7 * jet4_pt, eta: 1.001 * jet4_eta, phi: 1.802 * jet4_phi, attributes: {btag: jet4_btag / 3.102}}
  jets: {from: [j1, j2, j3, j4]}
inputs: [lepton, met, jets]
split: {test: 0.2}
report: {yields: [100, 1000], background_uncertainty: 0.05}
scan:
  variants:
    BDT: {model: {type: bdt, features: polar}}
    Shallow: {model: {type: dnn, features: polar, hidden: [300], activation: tanh}}
    Deep: {model: {type: dnn, features: polar, hidden: [300, 300, 300, 300], activation: tanh}}
    Deep with dropout:
      model: {type: dnn, features: polar, hidden: [300, 300, 300, 300], activation: tanh, dropout: 0.3}
    Default: {}
  inputs:
    Low-level: [lepton, met, jets]
    High-level: [m_jj, m_jjj, m_lv, m_jlv, m_bb, m_wbb, m_wwbb]
    Complete: [lepton, met, jets, m_jj, m_jjj, m_lv, m_jlv, m_bb, m_wbb, m_wwbb]

presets:
  full:
    samples:
      higgs:
        files: HIGGS.csv.gz
        columns: [label, lepton_pT, lepton_eta, lepton_phi, missing_energy_magnitude, missing_energy_phi,
          jet1_pt, jet1_eta, jet1_phi, jet1_btag, jet2_pt, jet2_eta, jet2_phi, jet2_btag,
          jet3_pt, jet3_eta, jet3_phi, jet3_btag, jet4_pt, jet4_eta, jet4_phi, jet4_btag,
          m_jj, m_jjj, m_lv, m_jlv, m_bb, m_wbb, m_wwbb]
    classes: {signal: label == 1, background: label == 0}
    split: {test: 0.045, validation: 0.01}
    memory: 4
