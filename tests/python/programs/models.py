"""Small PyTorch models, for the scripts that the tests profile."""

import time

import torch
from torch import nn

torch.manual_seed(0)
torch.set_num_threads(2)


class Slow(nn.Module):
    """Takes its time in Python on the way forward, and twice as long on the way back."""

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(_context, x):
            return x.clone()

        @staticmethod
        def backward(_context, gradient):
            time.sleep(0.1)
            return gradient

    def forward(self, x):
        time.sleep(0.05)
        return self.Function.apply(x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 32, 3, stride=2, groups=2))
        self.blocks = nn.ModuleList([nn.TransformerEncoderLayer(32, 4, 64, dropout=0, batch_first=True)])
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        x = self.stem(x).flatten(2).transpose(1, 2)
        return self.head(nn.Tanh()(self.blocks[0](x)).mean(1))


class Shifted(nn.Module):
    """Its layer's results lie far from zero, where a short mantissa loses them."""

    def __init__(self, width, shift=500.0):
        super().__init__()
        self.sensitive, self.shift = nn.Linear(width, width), shift
        self.sensitive.bias.data += shift

    def forward(self, x):
        return self.sensitive(x) - self.shift


def with_planted_layers(depth, planted, width=64):
    layers = [Shifted(width) if index in planted else nn.Linear(width, width) for index in range(depth)]
    for weight in nn.Sequential(*layers).parameters():
        if weight.dim() == 2:
            nn.init.orthogonal_(weight)
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.Tanh())))


def train(model, steps, shape=(16, 3, 32, 32), **loading):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in torch.utils.data.DataLoader(torch.ones(steps, *shape), batch_size=None, **loading):
        optimizer.zero_grad()
        model(batch).sum().backward()
        optimizer.step()
