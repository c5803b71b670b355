question: Which kinds of attention, heads and positions extrapolate?
teacher: {family: transformer, state_dim: 8, width: 8}
data: {dim: 8}
train: {recipe: exact}
x-lengths: &lengths
  data.train_length: [2, 6]
grid:
  - <<: *lengths
    teacher.attention: [softmax, sigmoid, relu, relu2, linear]
  - <<: *lengths
    teacher.positions: [none, relative, absolute, rotary]
  - <<: *lengths
    teacher.heads: [1, 4]
  - <<: *lengths
    teacher.blocks: [1, 2]
seeds: 3
