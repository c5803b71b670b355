question: Under the theorems' exact conditions, is the T that they promise enough?
# Every readout is one square layer with a sigmoid. The test length is 20, as a paper-style deep
# set's labels are constant by 100.
teacher: {style: paper, hidden_layers: 0, encoder_layers: 1, attention: sigmoid}
train: {recipe: exact, steps: 3000}
eval: {length: 20}
x-lengths: &lengths
  data.train_length: [1, 2, 4]
grid:
  - <<: *lengths
    teacher.family: [deepset, transformer, ssm, rnn]
  - <<: *lengths
    data.task: running_sum
    learner: {family: deepset, hidden_layers: 0, encoder_layers: 0}
  - <<: *lengths
    data.task: running_product
    learner: {family: deepset, hidden_layers: 0, encoder_layers: 0, input_map: log, output_map: exp}
seeds: 3
