"""These tests judge the trainer, so their models are fitted afresh instead of being stored."""

import pytest

from example_models.renew import train_claims_model, train_mixed_models


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return train_mixed_models(tmp_path_factory.mktemp("fresh"))


@pytest.fixture(scope="session")
def claims_path(tmp_path_factory):
    return train_claims_model(tmp_path_factory.mktemp("fresh"))
