import pytest
import torch

import tenon

# So that a failed assertion in it shows its values.
pytest.register_assert_rewrite("pytorch.eager")


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def compiles(monkeypatch):
    """The models that Tenon has compiled."""
    torch._dynamo.reset()
    models, original = [], tenon.compile

    def recording(*args, **options):
        models.append(original(*args, **options))
        return models[-1]

    monkeypatch.setattr(tenon, "compile", recording)
    return models
