"""Convolution, pooling and backpropagation in plain loops, each checked against PyTorch."""

import math

import numpy as np
import torch
from gallery import panels, save
from numpy.testing import assert_allclose
from torch.nn import functional


def padding_for(mode, length):
    """The zeros before and after the input."""
    return {
        "full": (length - 1, length - 1),
        "same": (length // 2, (length - 1) // 2),
        "valid": (0, 0),
    }[mode]


def convolve(x, kernel, mode):
    """Slide the mirrored kernel over the padded input, in any number of dimensions."""
    x = np.pad(x, [padding_for(mode, length) for length in kernel.shape])
    mirrored = np.flip(kernel)
    result = np.empty(np.subtract(x.shape, kernel.shape) + 1)
    for corner in np.ndindex(result.shape):
        window = x[tuple(map(slice, corner, np.add(corner, kernel.shape)))]
        result[corner] = (window * mirrored).sum()
    return result


def convolve_with_pytorch(x, kernel, mode):
    """PyTorch does not mirror the kernel, as a learned one may as well be learned mirrored."""
    zeros = [n for length in reversed(kernel.shape) for n in padding_for(mode, length)]
    padded = functional.pad(torch.tensor(x), zeros)
    slide = functional.conv1d if x.ndim == 1 else functional.conv2d
    return slide(padded[None, None], torch.tensor(np.flip(kernel).copy())[None, None])[0, 0]


signal, weights = np.array([2.0, 3, 7, 1, 0, 0, 3]), np.arange(5.0)
image = np.zeros((12, 12))
image[3:9, 4:8] = 1
edges = np.array([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]])
for mode in ("full", "same", "valid"):
    for x, kernel in ((signal, weights), (image, edges)):
        assert_allclose(convolve(x, kernel, mode), convolve_with_pytorch(x, kernel, mode))
    print(f"{mode}: {convolve(signal, weights, mode).astype(int).tolist()};", end=" ")
    print(f"a 12 x 12 image and a 3 x 3 kernel give {convolve(image, edges, mode).shape}")


def pool(maps, side, summary):
    result = np.empty((maps.shape[0] // side, maps.shape[1] // side))
    for i, j in np.ndindex(result.shape):
        result[i, j] = summary(maps[i * side : (i + 1) * side, j * side : (j + 1) * side])
    return result


maps = convolve(image, edges, "same")
for summary, in_pytorch in ((np.max, functional.max_pool2d), (np.mean, functional.avg_pool2d)):
    assert_allclose(pool(maps, 2, summary), in_pytorch(torch.tensor(maps)[None], 2)[0])
    print(f"{summary.__name__} pooling, third row: {pool(maps, 2, summary)[2].tolist()}")

# The graph z = w x + b, a = sigmoid(z), loss = (a - y)², forwards and then back by the chain rule.
w, b, x, y = 1.0, 0.5, 1.4, 0.0
z = w * x + b
a = 1 / (1 + math.exp(-z))
by_a = 2 * (a - y)
by_z = by_a * a * (1 - a)
by_w, by_b = by_z * x, by_z

leaves = torch.tensor([w, b], dtype=torch.float64, requires_grad=True)
(torch.sigmoid(leaves[0] * x + leaves[1]) - y).square().backward()
assert_allclose([by_w, by_b], leaves.grad)
print(f"loss {(a - y) ** 2:.4f}; its gradient is {by_w:.4f} for w and {by_b:.4f} for b")

pictures = {"image": image, "convolved": maps, "max pooled": pool(maps, 2, np.max)}
for ax, (title, picture) in zip(panels(1, 3), pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray")
    ax.set(title=title, xticks=[], yticks=[])
save("by_hand")
