question: Where do the four families generalize, along capacity, T, depth and the gap?
# The teachers have state size and width 20 and one hidden layer. Learners are tested at length 100.
learner: {capacity: 32}
data: {train_length: 4}
train: {steps: 1000, lr: 0.03}  # Half the default steps, to be quick: a sketch of capacity_map.
x-families: &families
  teacher.family: [deepset, transformer, ssm, rnn]
grid:
  - <<: *families
    learner.capacity: [10, 32]
    data.train_length: [2, 4, 6]
  - <<: *families
    learner.hidden_layers: [0, 1]
  - <<: *families
    teacher.gap: [0, 0.01, 0.1]
seeds: 3
