question: Does supervising the hidden state help a learner extrapolate from T = 2?
# At capacity 20 the states are matched directly; at 40, through a learned linear probe.
data: {train_length: 2}
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
  learner.capacity: [20, 40]
  train.hidden_weight: [0, 1]
seeds: 5
