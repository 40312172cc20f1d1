# Regresses the mass of the leptons' true parent in an LHE file.
samples:
  z: {files: ../data-samples/drell_yan.lhe.gz}    # its weights are used, with their signs
particles:
  leptons:
    from: particles
    where: status == 1 and abs(pdg_id) in [11, 13, 15]
    sort: pt
select:
  - leptons[0].parent.pdg_id == 23
inputs: [leptons]
targets:
  mass: leptons[0].parent.mass
