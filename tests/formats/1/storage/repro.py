import tempfile
import mmap
from pathlib import Path
import torch
import runpy
import sys

sys.path.insert(0, '/home/user/project')
adapter = runpy.run_path('/home/user/project/broken.py')['align']


def build(folder):
    module, sources = torch.nn.Module(), []
    sources.append(memory := mmap.mmap(-1, 1 + 4))
    storage = torch.frombuffer(memory, dtype=torch.uint8, offset=1).untyped_storage()
    tensor = torch.empty(0, dtype=torch.float32).set_(storage, 0, (1,), (1,))
    tensor = torch.nn.Parameter(tensor, requires_grad=False)
    module.register_parameter('a', tensor)
    return module, sources


def tensors():
    found = dict(module.named_parameters(remove_duplicate=False))
    return found | dict(module.named_buffers(remove_duplicate=False))


folder = tempfile.TemporaryDirectory()
module, sources = build(folder.name)
result = adapter(module)
assert tensors()['a'].data_ptr() % tensors()['a'].element_size() == 0, 'a tensor is still misaligned'
