question: What is left of extrapolation when the learner cannot represent its teacher?
learner: {capacity: 24}
data: {train_length: 4}
grid:
  - teacher.family: &families [deepset, transformer, ssm, rnn]
    learner.family: *families
  - teacher.family: *families
    teacher.gap: [0, 0.001, 0.01, 0.1]
seeds: 3
