question: In a finite class, from which T does every member that fits also generalize?
# Scalar systems of order two, y_t = C h_t, with each of the eight weights of Λ, B and C in
# {-1, 0, 1}. That makes 6,561 linear systems, and as many RNNs.
# members.csv has every member as the teacher. In the map, each seed draws one teacher, and its
# learner is the worst member that fits.
teacher: {state_dim: 2, hidden_layers: 0, biases: false, weight_step: 1, weight_limit: 1}
data: {dim: 1}
train: {recipe: listed}
eval: {length: 20}
grid:
  teacher.family: [ssm, rnn]
  data.train_length: [1, 2, 3, 4, 5]
seeds: 8
