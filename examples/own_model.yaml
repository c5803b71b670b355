question: How large a GRU, and how long a T, extrapolate from a GRU of size 8?
teacher: {family: gru.py:GRU, args: {size: 8}}
data: {dim: 4}
train: {steps: 1000, batch_size: 64}
grid:
  learner.args.size: [2, 8, 16]
  data.train_length: [1, 2, 8]
seeds: 3
