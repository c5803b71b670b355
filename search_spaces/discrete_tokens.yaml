question: Does extrapolation survive when tokens come from a small vocabulary?
learner: {capacity: 32}
data: {train_length: 4}
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
  data.vocabulary: [2, 8, 64, null]
seeds: 3
