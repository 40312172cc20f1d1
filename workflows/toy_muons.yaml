# A toy, not a simulation: up- against down-going muons, from hit times and positions.
samples:
  up: {generate: {type: muons, direction: up, events: 6000}}
  down: {generate: {type: muons, direction: down, events: 6000}}
particles:
  hits:
    attributes:
      time: hit_time - mean(hit_time)
      x: hit_x
      y: hit_y
    sort: -time                  # earliest first
inputs: [hits]
model: {type: lstm, nodes: 32, bidirectional: true}
train: {epochs: 10}
split: {test: 0.25}
report: {label: Toy}
