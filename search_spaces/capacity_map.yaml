question: How much capacity, and how long a T, does each family need to generalize to length 100?
# The teachers have state size and width 20 and one hidden layer.
x-families: &families
  teacher.family: [deepset, transformer, ssm, rnn]
grid:
  - <<: *families
    learner.capacity: [10, 20, 24, 32, 40]
    data.train_length: [1, 2, 3, 4, 6]
  - <<: *families
    learner.capacity: 32
    learner.hidden_layers: [0, 1, 2]
    data.train_length: [2, 4]
  - <<: *families
    learner.capacity: 24
    data.train_length: 4
    teacher.gap: [0, 0.001, 0.01, 0.1]
seeds: 8
