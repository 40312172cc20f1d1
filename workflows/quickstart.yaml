# A toy search: a dimuon resonance against a continuum. See docs/tutorial.md.
luminosity: 10                   # 1/fb
samples:
  resonance:
    files: ../data-samples/resonance.root
    label: signal
    cross_section: 0.01          # pb
    sum_of_weights: events       # nothing was cut before these files were written
  continuum:
    files: ../data-samples/continuum.root
    label: background
    cross_section: 1.0
    sum_of_weights: events

particles:
  muons:
    from: Daughter
    where: pt > 15 and abs(eta) < 2.5
    sort: pt
define:
  dimuon: muons[0] + muons[1]
select:
  - count(muons) == 2

inputs:
  - dimuon.mass
  - dimuon.pt
  - abs(dimuon.rapidity)
  - muons[0].pt
  - muons[1].pt
  - delta_r(muons[0], muons[1])
keep: [event]
report: {label: Toy simulation}
