question: Where do the four families generalize, along capacity, T, depth and the gap?
# A sketch of capacity_map. Teachers have one hidden layer. Learners are tested at length 100.
teacher: {state_dim: 8, width: 8}
learner: {capacity: 9}
data: {dim: 8, train_length: 3}
train: {recipe: exact}
x-families: &families
  teacher.family: [deepset, transformer, ssm, rnn]
grid:
  - <<: *families
    learner.capacity: [6, 8, 9, 16]
    data.train_length: [2, 3]
  - <<: *families
    learner.hidden_layers: [0, 1]
  - <<: *families
    teacher.gap: [0, 0.01]
seeds: 3
