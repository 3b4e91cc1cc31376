import contextlib
import os
import tempfile
import zlib
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"

import torch
import transformers

MOST_WEIGHTS = 8000000


def seeded_model(config, seed=0, auto='AutoModelForCausalLM'):
    import torch
    import transformers
    os.environ.setdefault('USE_HUB_KERNELS', '0')
    with torch.random.fork_rng([]), _refusing_large_models(), torch.no_grad():
        torch.manual_seed(seed)
        model = getattr(transformers, auto).from_config(config, attn_implementation='eager', dtype=torch.float32)
        saved, trained = (model.state_dict(), dict(model.named_parameters()))
        for name, buffer in model.named_buffers():
            if name in saved and buffer.is_floating_point() and (set(buffer.unique().tolist()) < {0, 1}):
                trained[name] = buffer
        for name, weight in trained.items():
            torch.default_generator.manual_seed(zlib.crc32(name.encode(), seed))
            if weight.ndim > 1 and weight.numel():
                is_kernel = weight.ndim > 3 or 'conv' in name
                weight.normal_(0, (weight[0].numel() if is_kernel else weight.shape[-1]) ** (-0.5))
            elif weight.is_floating_point():
                weight += torch.empty_like(weight).uniform_(-0.3, 0.3)
    return model.eval()


@contextlib.contextmanager
def _refusing_large_models():
    import torch
    sizes = []

    def count(module, name, weight):
        sizes.append(weight.numel())
        if sum(sizes) > MOST_WEIGHTS:
            raise ValueError(f'the model is not tiny: {type(module).__name__} is too large')
    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def decode(model, calls):
    rows = []
    cache = {}
    with torch.no_grad():
        for tokens in calls:
            outputs = model(torch.tensor([tokens]), use_cache=len(calls) > 1, **cache)
            names = ('cache', 'past_key_values', 'cache_params', 'state')
            cache = {name: value for name, value in outputs.items() if name in names}
            rows.append(outputs.logits[0])
    return torch.cat(rows)


def find_llama_cpp():
    import os
    import sys
    folders = (Path(entry, inner) for entry in sys.path for inner in ('', 'vendor/llama.cpp'))
    folder = next((x for x in folders if (x / 'convert_hf_to_gguf.py').is_file()), None)
    if folder:
        sys.path += [str(folder)]
        sys.path.insert(0, str(folder / 'gguf-py'))
        if any(folder.glob('build/bin/libllama.*')):
            os.environ.setdefault('LLAMA_CPP_LIB_PATH', str(folder / 'build/bin'))
    return folder


def convert(folder, file, outtype='f32', has_tokenizer=False, mtp=False):
    import copy
    import json
    from unittest import mock
    import conversion
    import convert_hf_to_gguf
    import gguf
    # stage: convert
    prepare = conversion.ModelBase.prepare_metadata

    def prepare_without_tokenizer(self, vocab_only):
        prepare(self, vocab_only)
        self.set_vocab = lambda: None
        self.gguf_writer.add_tokenizer_model('none')
        self.gguf_writer.add_token_list(list(map(str, range(self.hparams['vocab_size']))))
        self.gguf_writer.add_vocab_size(self.hparams['vocab_size'])
    command = ['convert_hf_to_gguf.py', str(folder), '--outfile', str(file), '--outtype', outtype]
    used = prepare if has_tokenizer else prepare_without_tokenizer
    keys = json.loads((folder / 'config.json').read_bytes())
    keys |= conversion.ModelBase.load_hparams(folder, False)
    name = conversion.get_model_architecture(keys, conversion.ModelType.TEXT)
    if not mtp and conversion.get_model_class(name).supports_mtp_export:
        command.append('--no-mtp')

    def read_keys(*arguments, **options):
        return copy.deepcopy(keys)
    untrusted = RuntimeError("the model's own code is not run")
    with mock.patch('sys.argv', command), mock.patch.object(conversion.ModelBase, 'prepare_metadata', used), mock.patch.object(conversion.ModelBase, 'load_hparams', side_effect=read_keys), mock.patch.dict(gguf.TensorNameMap.block_mappings_cfg), mock.patch('transformers.dynamic_module_utils.get_class_in_module', side_effect=untrusted):
        convert_hf_to_gguf.main()


def save(model, folder, published):
    import json
    # stage: save
    model.save_pretrained(folder)
    config = json.loads((folder / 'config.json').read_bytes())
    (folder / 'config.json').write_text(json.dumps(config | published))
    tokens = {str(number): number for number in range(model.config.vocab_size)}
    content = {'model': {'vocab': tokens}, 'added_tokens': []}
    (folder / 'tokenizer.json').write_text(json.dumps(content))


def llama_logits(file, calls, cache='f32', flash_attention=False, ubatch=512, kept=None, threads=1):
    import contextlib
    import os
    import gguf
    import llama_cpp
    import numpy as np
    with contextlib.ExitStack() as undo:
        # stage: load
        on_cpu = llama_cpp.llama_model_default_params()
        on_cpu.n_gpu_layers = 0
        model = llama_cpp.llama_model_load_from_file(os.fsencode(file), on_cpu)
        if not model:
            raise RuntimeError('llama.cpp does not load the file')
        undo.callback(llama_cpp.llama_model_free, model)
        asked = llama_cpp.llama_context_default_params()
        asked.n_ctx = asked.n_batch = max(sum(map(len, calls)), 32)
        asked.n_ubatch, asked.n_threads, asked.n_threads_batch = (ubatch, threads, threads)
        asked.type_k = asked.type_v = gguf.GGMLQuantizationType[cache.upper()]
        if cache.startswith('q') and (not flash_attention):
            asked.type_v = gguf.GGMLQuantizationType.F16
        asked.flash_attn_type, asked.op_offload = (int(flash_attention), False)
        context = llama_cpp.llama_init_from_model(model, asked)
        if not context:
            raise RuntimeError('llama.cpp makes no context')
        undo.callback(llama_cpp.llama_free, context)
        # stage: run
        width = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        batch = llama_cpp.llama_batch_init(asked.n_batch, 0, 1)
        undo.callback(llama_cpp.llama_batch_free, batch)
        rows, done = ([], 0)
        for tokens in calls:
            batch.n_tokens = len(tokens)
            for i, token in enumerate(tokens):
                batch.token[i], batch.pos[i] = (token, done + i)
                batch.n_seq_id[i], batch.seq_id[i][0] = (1, 0)
                batch.logits[i] = kept is None or done + i in kept
            if llama_cpp.llama_decode(context, batch):
                raise RuntimeError('llama.cpp does not decode the tokens')
            for i in filter(batch.logits.__getitem__, range(len(tokens))):
                row = llama_cpp.llama_get_logits_ith(context, i)
                rows.append(np.ctypeslib.as_array(row, (width,)).copy())
            done += len(tokens)
        return np.stack(rows)


def run(model, calls):
    assert find_llama_cpp(), "put a checkout of llama.cpp on PYTHONPATH"
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), Path(name, "model.gguf")
        save(model, folder, published={'rope_parameters': {'rope_theta': 10000.0, 'partial_rotary_factor': 0.25, 'rope_type': 'default', 'mrope_section': [1, 1, 0]}})
        convert(folder, file, 'f32')
        return torch.from_numpy(llama_logits(file, calls))


config = transformers.AutoConfig.for_model('qwen3_5_text', **{'vocab_size': 96,
 'hidden_size': 64,
 'intermediate_size': 128,
 'num_attention_heads': 4,
 'num_key_value_heads': 2,
 'head_dim': 16,
 'linear_key_head_dim': 16,
 'linear_value_head_dim': 16,
 'linear_num_key_heads': 2,
 'linear_num_value_heads': 4,
 'num_hidden_layers': 4,
 'rms_norm_eps': 0.01})
calls = [[81, 34]]
model = seeded_model(config, seed=270)
expected = decode(seeded_model(config, seed=270), [sum(calls, [])])
logits = run(model, calls)
assert logits.shape == expected.shape, logits.shape
errors = (logits - expected).abs().amax(-1)
assert (errors <= torch.tensor([7.2e-05, 9.1e-05])).all(), f"the largest error for each token: {errors}"
