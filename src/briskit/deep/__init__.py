"""Neural networks on PyTorch, as scikit-learn estimators around one training loop.

An estimator turns its input into `_examples`, and describes a plain ``nn.Module``. `_estimator`
splits the rows and hands both to `_loop`, which repeats a `_step` and ends each epoch with a
validation and a `_checkpoint`.
"""

from importlib.util import find_spec

if find_spec("torch") is None or find_spec("PIL") is None:
    raise ImportError(
        'Deep learning needs PyTorch and Pillow. In briskit\'s folder, run: pip install ".[deep]"'
    )

from briskit.deep._augmentation import Augmentation
from briskit.deep._convnet import ConvNet
from briskit.deep._generator import TextGenerator
from briskit.deep._image_files import image_folder, read_images
from briskit.deep._net import NetClassifier, NetRegressor
from briskit.deep._recurrent import RecurrentNet
from briskit.deep._tabular import TabularNet

__all__ = [
    "Augmentation",
    "ConvNet",
    "NetClassifier",
    "NetRegressor",
    "RecurrentNet",
    "TabularNet",
    "TextGenerator",
    "image_folder",
    "read_images",
]
