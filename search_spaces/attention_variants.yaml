question: Which kinds of attention, heads and positions extrapolate?
teacher: {family: transformer}
learner: {width: 32}
x-lengths: &lengths
  data.train_length: [2, 6]
grid:
  - <<: *lengths
    teacher.attention: [softmax, sigmoid, relu, relu2, linear]
  - <<: *lengths
    teacher.positions: [none, relative, absolute, rotary]
  - <<: *lengths
    teacher.heads: [1, 5]
  - <<: *lengths
    teacher.blocks: [1, 2]
seeds: 3
