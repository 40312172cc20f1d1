# The HiggsML challenge, with the winner's 3 × 600 nodes and bagging. With the challenge's events as
# signal.csv and background.csv in this folder:
#   hepnn scan workflows/lecture/higgsml.yaml
samples:
  signal: {files: signal.csv, weight: Weight}
  background: {files: background.csv, weight: Weight}
missing: [-999]
inputs: [DER_mass_MMC, DER_mass_transverse_met_lep, DER_mass_vis, DER_pt_h, DER_deltaeta_jet_jet,
  DER_mass_jet_jet, DER_prodeta_jet_jet, DER_deltar_tau_lep, DER_pt_tot, DER_sum_pt,
  DER_pt_ratio_lep_tau, DER_met_phi_centrality, DER_lep_eta_centrality, PRI_tau_pt, PRI_tau_eta,
  PRI_tau_phi, PRI_lep_pt, PRI_lep_eta, PRI_lep_phi, PRI_met, PRI_met_phi, PRI_met_sumet,
  PRI_jet_num, PRI_jet_leading_pt, PRI_jet_leading_eta, PRI_jet_leading_phi, PRI_jet_subleading_pt,
  PRI_jet_subleading_eta, PRI_jet_subleading_phi, PRI_jet_all_pt]
model: {hidden: [600, 600, 600], dropout: 0.5, ensemble: 5}
split: {folds: 3, event_id: EventId}
report: {significance: ams, yields: [692, 411000]}   # the full set's yields
scan:
  variants:
    BDT: {model: {type: bdt}}
    3 × 600: {model.ensemble: 1}
    3 × 600, bag of 5: {}
    Default: {model: {type: dnn}}
