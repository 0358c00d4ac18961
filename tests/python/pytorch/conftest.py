import pytest
import torch

# So that a failed assertion in it shows its values.
pytest.register_assert_rewrite("pytorch.eager")


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)
