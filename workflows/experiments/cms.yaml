# CMS: top pairs against Drell-Yan in NanoAOD. Put the files in this folder, or point `files` at yours.
# Σw comes from the tree Runs, and the fold from run, luminosityBlock and event.
luminosity: 59.7
samples:
  # This file has lost its Runs, and is no skim. Drop `sum_of_weights` for a whole NanoAOD.
  ttbar: {files: nanoaod_ttbar.root, label: signal, weight: genWeight, cross_section: 833.9, sum_of_weights: events}
  drell_yan: {files: nanoaod_dy.root, label: background, weight: genWeight, cross_section: 6077}
particles:
  muons: {from: Muon, where: pt > 20 and tightId, attributes: [charge]}
  electrons: {from: Electron, where: pt > 20 and cutBased >= 3, attributes: [charge]}
  leptons: {from: [muons, electrons], sort: pt, max: 2}
  jets:
    from: Jet
    where: pt > 30 and jetId >= 2
    clean: {leptons: 0.4}
    attributes:
      btag: max(btagCSVV2, 0)     # negative where the tagger has no value
  met: {from: MET}
inputs: [leptons, jets, met]
keep: [run, luminosityBlock, event]
