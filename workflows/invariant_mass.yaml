# Learns the invariant mass from the bare Cartesian components of two four-vectors.
samples:
  pairs:
    generate: {type: decays, events: 60000, mass: [20, 200]}
particles:
  daughters: {from: Daughter}
inputs: [daughters]
targets:
  mass: sum(daughters).mass
model: {type: dnn, features: cartesian}
report: {label: Toy simulation}
