"""Writes a small Llama for llama.cpp, with random weights, whose tokens are bytes."""

import gguf
import numpy as np

VOCABULARY = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


def write_model(path, kind, width=256, hidden=512, layers=2, heads=4):
    model, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    model.add_context_length(256)
    model.add_embedding_length(width)
    model.add_feed_forward_length(hidden)
    model.add_block_count(layers)
    model.add_head_count(heads)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("llama")
    model.add_token_list(VOCABULARY)
    kinds = gguf.TokenType
    model.add_token_types([kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.BYTE] * 256])

    shapes = dict.fromkeys(("token_embd", "output"), (len(VOCABULARY), width))
    norms = ["output_norm"]
    for layer in (f"blk.{n}." for n in range(layers)):
        shapes |= {f"{layer}attn_{part}": (width, width) for part in ("q", "k", "v", "output")}
        shapes |= {f"{layer}ffn_{part}": (hidden, width) for part in ("gate", "up")}
        shapes[f"{layer}ffn_down"] = width, hidden
        norms += [f"{layer}attn_norm", f"{layer}ffn_norm"]
    for name, shape in shapes.items():
        weights = random.standard_normal(shape, np.float32) / 10
        model.add_tensor(f"{name}.weight", gguf.quantize(weights, kind), raw_dtype=kind)
    for name in norms:
        model.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()
