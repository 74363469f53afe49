"""Fine-tunes a small Llama with LoRA in the Transformers Trainer, with checkpointing and batches of varying length."""

import random
import tempfile
from typing import Any

import torch
from peaks import report
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM, PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from workload import StepTimer, start

BATCH, VOCABULARY, IGNORED = 8, 32000, -100
options, timer = start(__doc__, steps=16), StepTimer()


def pad(samples: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    labels = torch.nn.utils.rnn.pad_sequence(samples, batch_first=True, padding_value=IGNORED)
    return {"input_ids": labels.clamp(min=0), "attention_mask": labels != IGNORED, "labels": labels}


class TimeSteps(TrainerCallback):  # type: ignore[misc]
    def on_step_end(self, *_: Any, **__: Any) -> None:
        timer.step_ended()


config = LlamaConfig(
    vocab_size=VOCABULARY, hidden_size=1024, intermediate_size=2816, num_hidden_layers=4, num_attention_heads=16
)
config.use_cache = False
with torch.device("cuda"):
    base = LlamaForCausalLM(config).to(torch.bfloat16)
model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", r=16, target_modules=["q_proj", "v_proj"]))
lengths = random.Random(0)
samples = [
    torch.randint(VOCABULARY, (min(1024, 16 + int(lengths.lognormvariate(5.5, 0.6))),))
    for _ in range(BATCH * options.steps)
]

with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        output_dir=folder,
        max_steps=options.steps,
        per_device_train_batch_size=BATCH,
        bf16=True,
        gradient_checkpointing=True,
        gradient_checkpointing_kwargs={"use_reentrant": False},
        dataloader_num_workers=2,
        remove_unused_columns=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, data_collator=pad, train_dataset=samples, callbacks=[TimeSteps()])
    trainer.remove_callback(PrinterCallback)
    loss = trainer.train().training_loss
report(loss=loss, **timer.figures())
