"""The loop against a real llama.cpp server, whose program AGENTKIT_LLAMA_SERVER names."""

import json
import os
import re
import socket
import subprocess
import time

import httpx
import pytest

from agentkit import Agent
from agentkit.agent import load_chat_model
from agentkit.encoders.loading import locate
from agentkit.results.answer import Token
from tests.support.customers import ACME, QUESTION

pytestmark = pytest.mark.skipif("AGENTKIT_LLAMA_SERVER" not in os.environ, reason="opt-in")

NAME, CONTEXT = "HuggingFaceTB/SmolLM2-135M-Instruct", 1024
# llama.cpp's names for the parts of a layer.
PARTS = {
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}
# The model's own template has no place for tools, so the server would pass them over.
TEMPLATE = """\
{% if tools %}<|im_start|>system
Call a tool as <tool_call>{"name": ..., "arguments": ...}</tool_call>. The tools:
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% endif %}{% for turn in messages %}<|im_start|>{{ turn.role }}
{{ turn.content or "" }}{% for call in turn.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def write_gguf(folder, path):
    import gguf
    from safetensors.torch import load_file

    config, tokenizer = (
        json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))
        for name in ("config", "tokenizer")
    )
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special else 1 for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)
    for name, tensor in load_file(folder / "model.safetensors").items():
        values = tensor.float().numpy()
        if layer := re.fullmatch(r"model\.layers\.(\d+)\.(.+)\.weight", name):
            name = f"blk.{layer[1]}.{PARTS[layer[2]]}"
        else:
            name = "token_embd" if "embed" in name else "output_norm"
        if count := heads.get(name.partition("attn_")[2]):
            # It rotates neighbouring pairs of a head's values, where transformers pairs its halves.
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        writer.add_tensor(f"{name}.weight", values.astype("f2") if values.ndim > 1 else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    home = tmp_path_factory.mktemp("llama")
    write_gguf(locate(NAME)[0], home / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [os.environ["AGENTKIT_LLAMA_SERVER"], "--model", home / "model.gguf", "--jinja"]
    command += (
        f"--host 127.0.0.1 --port {port} --ctx-size {CONTEXT} --parallel 1 --threads 1".split()
    )
    log = home / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while "server is listening" not in log.read_text():
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def served(url, statuses, **options):
    client = httpx.Client(event_hooks={"response": [lambda r: statuses.append(r.status_code)]})
    options |= {"temperature": 0, "max_tokens": 60, "http_client": client}
    return load_chat_model("smol", base_url=url, **options)


def test_native_tool_calls_run(index, url):
    # So small a model calls a tool only when it is shown the call, and nudged to begin it.
    statuses = []
    model = served(url, statuses, extra_body={"logit_bias": [["<", 6]]})
    shown = {"name": "search_evidence", "arguments": {"query": "monthly rent"}}
    options = {"tools": ["search_evidence"], "tool_calls": "native", "max_turns": 3}
    options["instructions"] = f"Reply with only:\n<tool_call>\n{json.dumps(shown)}\n</tool_call>"
    answer = Agent(index, model, filter=ACME, k=1, max_repairs=0, **options).ask(QUESTION)
    assert [step.kind for step in answer.trace[:2]] == ["model", "tool"]
    assert answer.conversation.entries[1].tool_calls[0]["name"] == "search_evidence"
    assert not answer.trace[1].error and answer.retrieved and set(statuses) == {200}
    assert not answer.usage.estimated


def test_a_full_context_is_recovered_from_and_the_answer_streams(index, url):
    statuses = []
    history = [("user", "Tell me of gardens."), ("assistant", "A garden has a gate. " * 300)]
    agent = Agent(index, served(url, statuses), filter=ACME, k=1, tool_calls="none", max_repairs=0)
    *events, answer = agent.stream([*history, ("user", QUESTION)], tokens=True)
    assert statuses == [400, 200] and "trim" in [step.kind for step in answer.trace]
    tokens = [event.text for event in events if isinstance(event, Token)]
    assert len(tokens) > 1 and "".join(tokens) == answer.text
    assert 0 < answer.usage.input_tokens < CONTEXT
