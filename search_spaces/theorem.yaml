question: Does an exact learner of the teacher's size, trained at T = 2, hold at 1,000 times T?
# Teachers and learners have state size and width 20.
data: {train_length: 2}
train: {recipe: exact}
eval: {length: 2000, sequences: 256}  # Attention's test grows with the square of the length.
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
seeds: 10
