question: What is left of extrapolation when the learner cannot represent its teacher?
teacher: {state_dim: 8, width: 8}
learner: {capacity: 9}
data: {dim: 8, train_length: 4}
train: {recipe: exact}
grid:
  - teacher.family: &families [deepset, transformer, ssm, rnn]
    learner.family: *families
  - teacher.family: *families
    teacher.gap: [0, 0.001, 0.01, 0.1]
seeds: 3
