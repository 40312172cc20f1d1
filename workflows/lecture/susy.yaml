# The lecture's SUSY table: chargino pairs against WW, both to two leptons and missing energy.
#   hepnn scan workflows/lecture/susy.yaml
# Pythia 8 at generator level with toy smearing. Needs the `pythia`, `bdt` and `mt2` extras.
samples:
  charginos:
    label: signal
    generate:
      type: pythia
      events: 100000
      settings:
        - Beams:eCM = 8000
        - PartonLevel:MPI = off
        - HadronLevel:all = off
        - SUSY:qqbar2chi+chi- = on
        - SUSY:idA = 1000024
        - SUSY:idB = 1000024
        - 24:onMode = off
        - 24:onIfAny = 11 13
      # A wino of 200 GeV that decays to a W and a bino of 100 GeV. All else is heavy.
      slha: |
        BLOCK MODSEL
          1 0
        BLOCK MINPAR
          3 10
        BLOCK HMIX
          1 3000
          2 10
        BLOCK ALPHA
          -0.1
        BLOCK MASS
          1000022 100
          1000023 200
          1000024 200
          1000025 -3000
          1000035 3000
          1000037 3000
          1000001 5000
          1000002 5000
          1000003 5000
          1000004 5000
          1000005 5000
          1000006 5000
          2000001 5000
          2000002 5000
          2000003 5000
          2000004 5000
          2000005 5000
          2000006 5000
        BLOCK NMIX
          1 1 1
          2 2 1
          3 3 1
          4 4 1
        BLOCK UMIX
          1 1 1
          2 2 1
        BLOCK VMIX
          1 1 1
          2 2 1
        DECAY 1000022 0
        DECAY 1000024 0.01
          1 2 1000022 24
      jets: {radius: 0.4, min_pt: 15}
      record: final
      smear: 0.05
  ww:
    label: background
    generate:
      type: pythia
      events: 100000
      settings:
        - Beams:eCM = 8000
        - PartonLevel:MPI = off
        - HadronLevel:all = off
        - WeakDoubleBoson:ffbar2WW = on
        - 24:onMode = off
        - 24:onIfAny = 11 13
      jets: {radius: 0.4, min_pt: 15}
      record: final
      smear: 0.05

particles:
  leptons:
    from: particles
    where: "status == 1 and abs(pdg_id) in [11, 13] and pt > 20 and abs(eta) < 2.5"
    sort: pt
  jets: {from: Jet, where: pt > 15 and abs(eta) < 4.5, clean: {leptons: 0.4}}
  seen: {from: particles, where: "status == 1 and abs(pdg_id) not in [12, 14, 16, 1000022] and abs(eta) < 4.5"}
  met: {px: -sum(seen).px, py: -sum(seen).py}
define:
  l1: leptons[0]
  l2: leptons[1]
  axial: axial_met(met, l1 + l2)
  met_rel: relative_met(met, leptons, jets)
  m_t2: mt2(l1, l2, met)
  rz: razor(l1, l2, met)
  sr: super_razor(l1, l2, met)
select:
  - count(leptons) == 2
  - met.pt > 20
inputs: [l1, l2, met, count(jets), sum(jets).pt]
split: {test: 0.25}
report: {yields: [100, 1000], background_uncertainty: 0.05, label: Pythia 8 at parton level, energy: 8}
scan:
  variants:
    BDT: {model: {type: bdt, features: polar}}
    Shallow: {model: {type: dnn, features: polar, hidden: [300], activation: tanh}}
    Deep: {model: {type: dnn, features: polar, hidden: [300, 300, 300, 300], activation: tanh}}
    Deep with dropout:
      model: {type: dnn, features: polar, hidden: [300, 300, 300, 300], activation: tanh, dropout: 0.3}
    Default: {}
  inputs:
    Low-level: [l1, l2, met, count(jets), sum(jets).pt]
    High-level: [axial, m_t2, met_rel, rz.m_r, rz.m_tr, rz.r, sr.sqrt_s_r, sr.m_delta_r, sr.beta_r1, sr.delta_phi_r, sr.cos_theta_r1]
    Complete: [l1, l2, met, count(jets), sum(jets).pt,
      axial, m_t2, met_rel, rz.m_r, rz.m_tr, rz.r, sr.sqrt_s_r, sr.m_delta_r, sr.beta_r1, sr.delta_phi_r, sr.cos_theta_r1]

presets:
  small:
    samples.charginos.generate.events: 1000
    samples.ww.generate.events: 1000
