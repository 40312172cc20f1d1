# Top pairs against Drell-Yan in NanoAOD. The sample files are smeared Pythia in that layout, with a
# toy b-tag; point `files` at your own. Σw comes from their Runs trees.
luminosity: 59.7
samples:
  ttbar: {files: ../data-samples/nano_ttbar.root, label: signal, weight: genWeight, cross_section: 87.3}
  drell_yan: {files: ../data-samples/nano_drell_yan.root, label: background, weight: genWeight, cross_section: 2026}
particles:
  muons: {from: Muon, where: pt > 20 and abs(eta) < 2.4, attributes: [charge]}
  electrons: {from: Electron, where: pt > 20 and abs(eta) < 2.5, attributes: [charge]}
  leptons: {from: [muons, electrons], sort: pt, max: 2}
  jets: {from: Jet, where: pt > 30, clean: {leptons: 0.4}, attributes: [btagCSVV2], max: 8}
  met: {from: MET}
inputs: [leptons, jets, met]
keep: [run, luminosityBlock, event]
