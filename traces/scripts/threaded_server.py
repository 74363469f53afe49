"""Four threads serve requests of varying size from one small Llama, each on a stream of its own.

A step is one request on each thread. The checksum is the sum of the generated tokens.
"""

import random
from concurrent.futures import ThreadPoolExecutor

import torch
from peaks import report
from transformers import LlamaConfig, LlamaForCausalLM
from workload import StepTimer, start

THREADS, NEW_TOKENS = 4, 4
options, timers = start(__doc__, steps=8), [StepTimer() for _ in range(THREADS)]
config = LlamaConfig(hidden_size=2048, intermediate_size=5632, num_hidden_layers=3, num_attention_heads=16)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
torch.cuda.synchronize()
# cuDNN would plan its attention anew for every length, which takes longer than the requests.
torch.backends.cuda.enable_cudnn_sdp(False)


def generate(tokens: torch.Tensor) -> int:
    cache, checksum = None, 0
    for _ in range(NEW_TOKENS):
        output = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
        tokens, cache = output.logits.argmax(-1), output.past_key_values
        checksum += int(tokens.sum())
    return checksum


def serve(number: int) -> int:
    sizes, prompts, checksum = random.Random(number), torch.Generator().manual_seed(number), 0
    with torch.cuda.stream(torch.cuda.Stream()), torch.inference_mode():
        for _ in range(options.steps):
            shape = sizes.randint(1, 12), sizes.randint(32, 1024)
            checksum += generate(torch.randint(config.vocab_size, shape, generator=prompts).cuda())
            timers[number].step_ended()
    return checksum


with ThreadPoolExecutor(THREADS) as pool:
    total = sum(pool.map(serve, range(THREADS)))
report(checksum=total, **max((timer.figures() for timer in timers), key=lambda figures: figures["seconds"]))
