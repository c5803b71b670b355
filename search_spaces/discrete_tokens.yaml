question: Does extrapolation survive when tokens come from a small vocabulary?
teacher: {state_dim: 8, width: 8}
learner: {capacity: 12}
data: {dim: 8, train_length: 4}
train: {recipe: exact}
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
  data.vocabulary: [2, 8, 64, null]
seeds: 3
