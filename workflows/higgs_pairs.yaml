# Pairs the jets of HH → 4b. Needs the `pythia` extra. Pythia has no continuum HH, so a broad,
# heavy scalar makes them.
samples:
  pairs:
    generate:
      type: pythia
      events: 20000
      settings:
        - Beams:eCM = 13000
        - PartonLevel:MPI = off
        - Higgs:useBSM = on
        - HiggsBSM:gg2H2 = on
        - 35:m0 = 450
        - 35:mWidth = 150
        - 35:doForceWidth = on
        - 35:mMin = 260
        - 35:onMode = off
        - 35:onIfMatch = 25 25
        - 25:onMode = off
        - 25:onIfAny = 5
      smear: 0.2
      jets: {radius: 0.4, min_pt: 25, max_eta: 2.5, btag: [0.75, 0.1, 0.01]}
particles:
  jets: {from: Jet, attributes: [btag], max: 8}
  quarks: {from: particles, where: "abs(pdg_id) == 5 and mother.pdg_id == 25"}
define:
  quark_jets: match(quarks, jets, 0.4)
  # The two bosons have one PDG id, so their places in the record tell them apart.
  first: quark_jets[quarks.mother1 == min(quarks.mother1)]
  second: quark_jets[quarks.mother1 == max(quarks.mother1)]
select:
  - count(jets) >= 4
  - sum(jets.btag) >= 2
inputs: [jets]
assign:
  from: jets
  parents:
    h1: {b: ["first[0]", "first[1]"]}
    h2: {b: ["second[0]", "second[1]"]}
  interchangeable: [[h1, h2]]
report: {label: Pythia 8, energy: 13}
