# Belle II: continuum suppression on an ntuple of variablesToNtuple. Put generic.root in this folder.
# The ntuples are the input trees with the score added.
samples:
  generic: {files: generic.root, weight: __weight__}
classes:
  signal: isSignal == 1
  background: isContinuumEvent == 1
inputs: [R2, cosTBTO, chiProb]
spectators: [Mbc, deltaE]
split: {event_id: [__experiment__, __run__, __production__, __event__]}
keep: ["*"]
