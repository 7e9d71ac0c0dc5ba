"""A trained blend or network, together with what it needs to read its input."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from briskit._runtime.state import Storable, expect
from briskit.auto._blend import Blend, Mixer
from briskit.auto._features import Features, word_counter
from briskit.tables import Column, Notation, Schema, find_column

if TYPE_CHECKING:
    from briskit.deep import ConvNet


@dataclass
class TableReader(Storable):
    schema: Schema
    counter: Any = None  # of words, if any column is text

    @classmethod
    def of(cls, schema: Schema) -> "TableReader":
        if not schema.used:
            kinds = sorted({column.kind for column in schema.columns})
            reason = f"the others are all {' or '.join(kinds)}" if kinds else "there is no other"
            raise ValueError(
                f"No column to learn from: {reason}. --kind COLUMN=number overrides that."
            )
        return cls(schema, word_counter() if any(c.kind == "text" for c in schema.used) else None)

    def features(self, frame: pd.DataFrame, notation: Notation, oddities: Counter[Any]) -> Features:
        values = self.schema.read(frame, notation, oddities)
        return Features.build(self.schema, values, self.counter, len(frame))

    def _check_state(self) -> None:
        expect(isinstance(self.schema, Schema), "the schema is missing")


@dataclass
class TablePredictor(Storable):
    reader: TableReader
    blend: Blend

    @property
    def schema(self) -> Schema:
        return self.reader.schema

    @property
    def mixer(self) -> Mixer:
        return self.blend.mixer

    def predict(
        self, frame: pd.DataFrame, notation: Notation, oddities: Counter[Any]
    ) -> np.ndarray:
        return self.blend.predict(self.reader.features(frame, notation, oddities))

    def _check_state(self) -> None:
        expect(isinstance(self.blend, Blend), "the blend is missing")


class ImageColumn(Column):
    """A column of paths, whose files are the input."""

    def _check_state(self) -> None:
        expect(self.kind == "image", "a column has an unknown kind")


@dataclass
class ImagePredictor(Storable):
    network: "ConvNet"
    mixer: Mixer

    @property
    def schema(self) -> Schema:
        return Schema([ImageColumn("file", "image")])

    def predict(
        self, frame: pd.DataFrame, notation: Notation, oddities: Counter[Any]
    ) -> np.ndarray:
        files = [str(file) for file in frame[find_column("file", frame)]]
        return self.mixer.mix([self.network.predict_proba(files)])

    def _check_state(self) -> None:
        from briskit.deep import ConvNet  # an extra, which tables do without

        expect(isinstance(self.network, ConvNet), "the network is missing")
        expect(isinstance(self.mixer, Mixer), "the calibration is missing")
