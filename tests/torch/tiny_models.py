"""A tiny text model, vision model and speech model, with random weights."""

import torch
import transformers as hf

LLAMA = {"vocab_size": 301, "hidden_size": 32, "intermediate_size": 88, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 24], "depths": [1, 1], "image_size": 32}
WHISPER = {"vocab_size": 99, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
WHISPER |= {"encoder_attention_heads": 4, "decoder_attention_heads": 4, "num_mel_bins": 10}
WHISPER |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "max_source_positions": 50}
WHISPER |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}

MODELS = {
    "llama": (hf.AutoModelForCausalLM, LLAMA),
    "resnet": (hf.AutoModelForImageClassification, RESNET),
    "whisper": (hf.AutoModelForSpeechSeq2Seq, WHISPER),
}


def build(name):
    kind, options = MODELS[name]
    torch.manual_seed(0)
    model = kind.from_config(hf.AutoConfig.for_model(name, **options)).eval()
    for key, parameter in model.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    return model
