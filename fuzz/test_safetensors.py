"""Every safetensors writer stores what it is given, and every loader reads what is stored."""

from hypothesis import given

from parityfuzz.pytest_plugin import repeatable
from parityfuzz.strategies.tensorfile import draw_tensor_file


@given(case=repeatable(draw_tensor_file, count=60))
def test_tensors_survive_every_writer_and_loader(holds, case):
    holds("safetensors", case)
