# Regresses a Delphes jet's generator-level pT, with one row per jet. The sample file is smeared
# Pythia in Delphes' branch names; point `files` at your own.
samples:
  events: {files: ../data-samples/delphes_ttbar.root, weight: "Event.Weight[0]"}
particles:
  jets: {from: Jet, where: pt > 20, attributes: [NCharged, NNeutrals]}
  true_jets: {from: GenJet}
each: {jet: jets}
define:
  partner: closest(true_jets, jet)
select:
  - delta_r(jet, partner) < 0.4
inputs: [jet]
targets: {response: partner.pt / jet.pt}
