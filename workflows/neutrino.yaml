# Regresses the neutrino's momentum, with its uncertainty, from the parents that lepton_jets.yaml
# finds. Train that first, into the folder that is named here.
from_runs:
  found: ../runs/lepton_jets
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
  b: {from: found_leptonic, attributes: [probability]}
  top: {from: found_hadronic, attributes: [probability]}
define:
  lepton: leptons[0]
  truth: particles[abs(particles.pdg_id) in [12, 14]][0]
select: found_selected
inputs: [lepton, met, b, top, "neutrino(lepton, met)"]
targets: {nu_px: truth.px, nu_py: truth.py, nu_pz: truth.pz}
train: {uncertainty: true}
report: {label: Pythia 8, energy: 13}
