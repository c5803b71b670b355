question: Which families learn a finite automaton from lengths up to 40, and still follow it at 500?
learner: {capacity: 16}
train: {steps: 3000, batch_size: 32}
eval: {sequences: 512}
x-tasks: &tasks
  data.task: [parity, even_pairs, cycle_navigation, modular_arithmetic]
grid:
  - <<: *tasks
    # With an MLP for a readout, they tend to learn the cycle only up to T.
    learner: {family: [rnn, lstm], hidden_layers: 0}
  - <<: *tasks
    learner: {family: selective, eigenvalues: [signed, positive]}
  - <<: *tasks
    learner: {family: transformer, positions: absolute}
seeds: 5
