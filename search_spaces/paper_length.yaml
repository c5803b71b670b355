question: Do the paper's learners extrapolate in length, and identify the teacher's state?
# For the paper's own optimizer, add train.recipe=paper. For length 100, use `evaluate`.
teacher: {style: paper, hidden_layers: 2}
train: {recipe: long}
eval: {length: 20}
grid:
  teacher.family: [deepset, transformer, ssm, rnn]
seeds: 5
