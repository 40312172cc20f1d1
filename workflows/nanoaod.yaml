# Top pairs against Drell-Yan in CMS NanoAOD. Point `files` at your own.
luminosity: 59.7
samples:
  ttbar: {files: ttbar/*.root, label: signal, weight: genWeight, cross_section: 832}
  drell_yan: {files: dy/*.root, label: background, weight: genWeight, cross_section: 6077}
particles:
  muons: {from: Muon, where: pt > 20 and abs(eta) < 2.4, attributes: [charge]}
  electrons: {from: Electron, where: pt > 20 and abs(eta) < 2.5, attributes: [charge]}
  leptons: {from: [muons, electrons], sort: pt, max: 2}
  jets: {from: Jet, where: pt > 30, clean: {leptons: 0.4}, attributes: [btagCSVV2], max: 8}
  met: {from: MET}
inputs: [leptons, jets, met]
keep: [run, luminosityBlock, event]
