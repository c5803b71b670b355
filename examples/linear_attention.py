from torch import Tensor, nn


class LinearAttention(nn.Module):
    """Attention whose weights are products of positive features, with no softmax."""

    def __init__(self, width: int, features: int = 16) -> None:
        super().__init__()
        self.q, self.k = nn.Linear(width, features), nn.Linear(width, features)
        self.v, self.out = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        nn.init.normal_(self.out.weight, std=0.01)  # as small as a built-in block's starts

    def forward(self, x: Tensor) -> Tensor:  # (batch, time, width)
        q, k = (nn.functional.elu(layer(x)) + 1 for layer in (self.q, self.k))
        weights = (q @ k.mT).tril()
        return self.out(weights @ self.v(x) / (weights.sum(2, keepdim=True) + 1e-6))
