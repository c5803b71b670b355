from torch import Tensor, nn


class GRU(nn.Module):
    def __init__(self, input_dim: int, output_dim: int, size: int = 16) -> None:
        super().__init__()
        self.gru = nn.GRU(input_dim, size, batch_first=True)
        self.readout = nn.Linear(size, output_dim)

    def hidden(self, x: Tensor) -> Tensor:  # optional: it enables R²
        return self.gru(x)[0]

    def forward(self, x: Tensor) -> Tensor:  # (batch, time, input_dim)
        return self.readout(self.hidden(x))
