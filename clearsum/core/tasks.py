"""What a model predicts, and the link between its score and that prediction."""

from typing import Literal

Link = Literal["identity", "log", "logit", "softmax"]
Task = Literal["binary", "multiclass", "regression", "poisson", "gamma", "tweedie", "quantile"]
Label = bool | int | float | str

LINKS: dict[Task, Link] = {
    "binary": "logit",
    "multiclass": "softmax",
    "regression": "identity",
    "quantile": "identity",
    "poisson": "log",
    "gamma": "log",
    "tweedie": "log",
}
