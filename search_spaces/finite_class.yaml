question: With weights on a grid, how long must T be, and does the grid help the learner?
# Small models, so that gradient descent has a chance of landing on the teacher's own weights.
teacher: {state_dim: 4, hidden_layers: 0, weight_step: 0.25}
data: {dim: 4}
train: {batch_size: 64}
grid:
  teacher.family: [deepset, ssm, rnn]
  learner.weight_step: [0.25, null]
  data.train_length: [1, 2, 4]
seeds: 5
