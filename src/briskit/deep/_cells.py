"""Stacked recurrent layers over padded batches.

Padding comes after a sequence, so a layer that reads forwards meets it too late to matter. A
layer that reads backwards is given each sequence reversed within its own length. That is exact,
and several times faster on a CPU than PyTorch's packed sequences.
"""

from typing import Any

import torch
from torch import Tensor, nn

from briskit._runtime import parameters as p

_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
CELL_RULES = {
    "cell": p.one_of(*_CELLS),
    "hidden_size": p.integer(1),
    "n_layers": p.integer(1),
    "embedding_size": p.integer(1),
    "dropout": p.number(0, 1),
}


def _at_steps(values: Tensor, steps: Tensor) -> Tensor:
    """``values[i, steps[i, t]]`` for each sequence i and each t."""
    return values.gather(1, steps.unsqueeze(2).expand(-1, -1, values.shape[2]))


def _at_step(values: Tensor, step: Tensor) -> Tensor:
    """``values[i, step[i, 0]]``. PyTorch's layers store their states step by step, so the
    gradient of a choice in that order needs no transposing."""
    by_step = values.transpose(0, 1)
    return by_step.gather(0, step.expand(1, -1, values.shape[2])).squeeze(0)


class RecurrentStack(nn.Module):
    """`n_inputs` counts the numbers in a step or, with an `embedding_size`, the symbols."""

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        cell: str,
        hidden_size: int,
        n_layers: int,
        embedding_size: int | None,
        dropout: float,
        bidirectional: bool = False,
        pool: str | None = None,
    ) -> None:
        super().__init__()
        self.pool, self.dropout, self.embed = pool, nn.Dropout(dropout), nn.Identity()
        if embedding_size:
            self.embed = nn.Embedding(n_inputs, embedding_size)
            self.embed.weight.detach().mul_(0.1)  # or noise would drown what rare words learn
        width = hidden_size * (1 + bidirectional)
        widths = [embedding_size or n_inputs] + [width] * (n_layers - 1)
        self.forwards, self.backwards = (
            nn.ModuleList(_CELLS[cell](n, hidden_size, batch_first=True) for n in sizes)
            for sizes in (widths, widths * bidirectional)
        )
        if cell == "lstm":  # start with the forget gate open (Gers and others, 2000)
            for layer in (*self.forwards, *self.backwards):
                layer.bias_hh_l0.detach()[hidden_size : 2 * hidden_size] += 1
        self.head = nn.Linear(width, n_outputs)

    def forward(self, sequences: Tensor, lengths: Tensor) -> Tensor:
        """Outputs for each sequence or, without `pool`, for each step."""
        steps, last = torch.arange(sequences.shape[1], device=lengths.device), lengths[:, None] - 1
        values = self.embed(sequences)
        for depth, layer in enumerate(self.forwards):
            inputs = self.dropout(values) if depth else values
            values = ahead = layer(inputs)[0]
            if self.backwards:
                mirrored = (last - steps).clamp_(min=0)
                behind = self.backwards[depth](_at_steps(inputs, mirrored))[0]
                values = torch.cat([ahead, _at_steps(behind, mirrored)], dim=2)
        if self.pool == "last":  # each direction's state once it has read everything
            states = [ahead, behind] if self.backwards else [ahead]
            values = torch.cat([_at_step(part, last) for part in states], dim=1)
        elif self.pool == "mean":
            values = values.masked_fill((steps > last).unsqueeze(2), 0).sum(1) / lengths[:, None]
        elif self.pool == "max":
            values = values.masked_fill((steps > last).unsqueeze(2), -torch.inf).max(1).values
        return self.head(self.dropout(values))

    def resume(self, symbols: Tensor, states: list[Any]) -> Tensor:
        """Read on from `states`, one for each layer, and update them. Gives the last output."""
        values = self.embed(symbols)
        for depth, layer in enumerate(self.forwards):
            values, states[depth] = layer(values, states[depth])
        return self.head(values[:, -1])
