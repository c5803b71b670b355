"""Models from `transformers`, as a user would give them to a study."""

import transformers


def gpt2(input_dim, output_dim):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 64}
    config = transformers.GPT2Config(vocab_size=input_dim, bos_token_id=1, eos_token_id=3, **sizes)
    return transformers.GPT2LMHeadModel(config)


SIZES = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2}


def llama(input_dim, output_dim):
    """Its rotary frequencies follow the longest input so far, beyond 6 tokens."""
    scaling = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 100.0}
    config = transformers.LlamaConfig(
        vocab_size=input_dim, max_position_embeddings=6, rope_parameters=scaling, **SIZES, **HEADS
    )
    return transformers.LlamaForCausalLM(config)


def _experts(input_dim):
    return transformers.MixtralConfig(
        vocab_size=input_dim, num_local_experts=4, output_router_logits=True, **SIZES, **HEADS
    )


def unbalanced(input_dim, output_dim):
    return transformers.MixtralForCausalLM(_experts(input_dim))


class Mixtral(transformers.MixtralForCausalLM):
    def __init__(self, input_dim, output_dim):
        super().__init__(_experts(input_dim))

    def forward(self, tokens):
        self.last = super().forward(tokens)
        return self.last

    def penalty(self):
        return 0.01 * self.last.aux_loss
