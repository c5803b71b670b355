question: How much capacity, and how long a T, does each family need to generalize to length 100?
# The teachers have one hidden layer. They are small, as the finish's time is cubic in the weights.
teacher: {state_dim: 8, width: 8}
data: {dim: 8}
train: {recipe: exact}
x-families: &families
  teacher.family: [deepset, transformer, ssm, rnn]
grid:
  - <<: *families
    learner.capacity: [6, 8, 9, 12, 16]
    data.train_length: [1, 2, 3, 4, 6]
  - <<: *families
    learner.capacity: 9
    learner.hidden_layers: [0, 1, 2]
    data.train_length: [2, 4]
  - <<: *families
    learner.capacity: 9
    data.train_length: 4
    teacher.gap: [0, 0.001, 0.01, 0.1]
seeds: 8
