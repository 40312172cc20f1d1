# Which jets came from which top quark, where both decay to three. Needs the `pythia` extra.
samples:
  tops:
    generate:
      type: pythia
      events: 20000
      settings:
        - Beams:eCM = 13000
        - PartonLevel:MPI = off
        - Top:gg2ttbar = on
        - Top:qqbar2ttbar = on
        - 24:onMode = off
        - 24:onIfAny = 1 2 3 4
      smear: 0.2
      jets: {radius: 0.4, min_pt: 20, max_eta: 2.5, btag: [0.75, 0.1, 0.01]}
particles:
  jets: {from: Jet, attributes: [btag]}
  quarks: {from: particles, where: "abs(pdg_id) <= 5 and abs(mother.pdg_id) in [6, 24]"}
define:
  quark_jets: match(quarks, jets, 0.4)
  from_top: quark_jets[quarks.mother.pdg_id == 6]
  from_antitop: quark_jets[quarks.mother.pdg_id == -6]
  from_w_plus: quark_jets[quarks.mother.pdg_id == 24]
  from_w_minus: quark_jets[quarks.mother.pdg_id == -24]
select:
  - count(jets) >= 6
  - sum(jets.btag) >= 1
inputs: [jets]
assign:
  from: jets
  parents:
    t1:
      b: from_top[0]
      w: ["from_w_plus[0]", "from_w_plus[1]"]
    t2:
      b: from_antitop[0]
      w: ["from_w_minus[0]", "from_w_minus[1]"]
  interchangeable: [[t1, t2]]
report: {label: Pythia 8, energy: 13}
