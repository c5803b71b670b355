question: Does supervising the hidden state help a learner extrapolate from T = 2?
# At capacity 8 the states are matched directly; at 12, through a learned linear probe.
teacher: {state_dim: 8, width: 8}
data: {dim: 8, train_length: 2}
train: {recipe: exact}
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
  learner.capacity: [8, 12]
  train.hidden_weight: [0, 1]
seeds: 5
