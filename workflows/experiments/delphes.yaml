# Delphes: b jets against the others, from their tracks and towers. Put delphes.root in this folder.
samples:
  simulation: {files: delphes.root}
particles:
  jets:
    from: Jet
    constituents:
      attributes:
        charge: default(Charge, 0)      # a tower has none
      sort: pt
each: {jet: jets}
classes:
  signal: jet.Flavor == 5
  background: jet.Flavor != 5
inputs: [jet.constituents]
spectators: [jet.mass]
