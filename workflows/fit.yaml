# From a network to a fitted result, with a momentum-scale variation:
#   hepnn train workflows/fit.yaml && hepnn fit runs/fit
luminosity: 10
samples:
  resonance:
    generate: {type: decays, events: 20000, mass: 125, width: 2, smear: 0.03}
    label: signal
    cross_section: 0.02
  continuum:
    generate: {type: decays, events: 60000, mass: [70, 200], slope: 0.02, smear: 0.03}
    label: background
    cross_section: 1.0
particles:
  muons: {from: Daughter, where: pt > 15 and abs(eta) < 2.5, sort: pt}
define:
  dimuon: muons[0] + muons[1]
select:
  - count(muons) == 2
inputs: [dimuon.mass, dimuon.pt]
variations:
  scaleUp: {replace: {Daughter_pt: 1.01 * Daughter_pt}}
  scaleDown: {replace: {Daughter_pt: 0.99 * Daughter_pt}}
templates:
  bins: [0, 0.2, 0.5, 0.75, 1]
  regions:
    central: abs(dimuon.rapidity) < 1
    forward: abs(dimuon.rapidity) >= 1
report: {label: Toy simulation}
