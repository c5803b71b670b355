question: Do the paper's learners generalize to combinations of tokens that they never saw?
# For the paper's own optimizer, add train.recipe=paper. For the corners, use `evaluate`.
teacher: {style: paper, hidden_layers: 2}
data: {split: composition}
train: {recipe: long}
eval: {region: outside}
grid:
  - teacher.family: [deepset, transformer, rnn]
  - {teacher.family: ssm, train.recipe: longer}  # It is the slowest to converge.
seeds: 5
