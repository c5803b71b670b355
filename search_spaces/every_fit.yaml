question: With k spare units, which T does training need, and which T does every exact fit need?
# Teachers have size 8, so these learners have 0 to 4 spare units in their state and in each layer.
teacher: {state_dim: 8, width: 8}
data: {dim: 8}
train: {recipe: exact}
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
  learner.capacity: [8, 9, 10, 11, 12]
  data.train_length: [1, 2, 3, 4, 5, 6, 7]
seeds: 5
