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
# Each task has one of these metrics as its loss.
LOSSES = ("log_loss", "rmse", "deviance", "pinball")
LOSS_OF: dict[Task, str] = {
    "binary": "log_loss",
    "multiclass": "log_loss",
    "regression": "rmse",
    "quantile": "pinball",
    "poisson": "deviance",
    "gamma": "deviance",
    "tweedie": "deviance",
}
