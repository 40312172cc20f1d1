# Top pairs in which the W+ decays to a lepton: finds the other top quark's three jets, and the b jet
# that goes with the lepton. Needs the `pythia` extra. neutrino.yaml builds on this run.
samples:
  tops:
    generate:
      type: pythia
      events: 30000
      settings:
        - Beams:eCM = 13000
        - PartonLevel:MPI = off
        - Top:gg2ttbar = on
        - Top:qqbar2ttbar = on
        - 24:onMode = off
        - 24:onPosIfAny = 11 13
        - 24:onNegIfAny = 1 2 3 4
      smear: 0.2
      jets: {radius: 0.4, min_pt: 20, max_eta: 4.5, btag: [0.75, 0.1, 0.01]}
particles:
  leptons: {from: particles, where: "abs(pdg_id) in [11, 13] and pt > 25 and abs(eta) < 2.5"}
  met: {px: -sum(Jet.px), py: -sum(Jet.py)}  # the lepton is in one of the generator's jets
  jets: {from: Jet, where: abs(eta) < 2.5, clean: {leptons: 0.4}, attributes: [btag], max: 10}
  quarks: {from: particles, where: "abs(pdg_id) <= 5 and abs(mother.pdg_id) in [6, 24]"}
define:
  quark_jets: match(quarks, jets, 0.4)
  from_w: quark_jets[quarks.mother.pdg_id == -24]
select:
  - count(leptons) == 1
  - count(jets) >= 4
inputs: [jets, "leptons[0]", met]
assign:
  from: jets
  parents:
    hadronic:
      b: quark_jets[quarks.mother.pdg_id == -6][0]
      w: ["from_w[0]", "from_w[1]"]
    leptonic:
      b: quark_jets[quarks.mother.pdg_id == 6][0]
report: {label: Pythia 8, energy: 13}
