"""Hugging Face's Trainer on a tiny BERT: 2 epochs of 3 updates of 2 batches, and 3 batches of evaluation after each."""

import json
import time

import laptime
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.set_num_threads(1)
LOAD_S = 0.002


class Texts(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(LOAD_S)
        return {"input_ids": torch.randint(1, 99, (32,)), "labels": index % 2}


sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "num_attention_heads": 2}
model = BertForSequenceClassification(BertConfig(vocab_size=99, **sizes))
arguments = TrainingArguments(
    "out",
    num_train_epochs=2,
    per_device_train_batch_size=8,
    per_device_eval_batch_size=8,
    gradient_accumulation_steps=2,
    eval_strategy="epoch",
    save_strategy="epoch",
    report_to="none",
    use_cpu=True,
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, train_dataset=Texts(48), eval_dataset=Texts(24))
with laptime.record("run.lap", profile=True), laptime.lap("train"):
    start = time.process_time()
    trainer.train()
    cpu_s = time.process_time() - start
modules = {name: type(module).__name__ for name, module in model.named_modules()}
print(json.dumps({"updates": trainer.state.global_step, "cpu_s": cpu_s, "modules": modules}))
