question: Does a learner extrapolate otherwise if it trains for four times the steps that its fit took?
data: {train_length: 8, symbols: 24}
learner: {capacity: 32, heads: 2, positions: alibi, channel_state: 8}
train: {batch_size: 32}
eval: {length: 16, sequences: 256, snapshots: 8}
grid:
  data.task: [copy, count, sort]
  learner.family: [transformer, mamba]
  train.overtrain: [1, 4]
seeds: 5
