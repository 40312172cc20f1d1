# The public top-tagging set, a pandas table with 200 zero-padded four-vectors for each jet. Put its
# train.h5 and test.h5 in this folder. Needs the `tables` extra.
samples:
  train: {files: train.h5}
  test: {files: test.h5, use: test}
classes:
  signal: is_signal_new == 1
  background: is_signal_new == 0
particles:
  constituents: {px: PX_*, py: PY_*, pz: PZ_*, e: E_*, max: 200}
inputs: [constituents]
