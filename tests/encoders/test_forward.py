import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from agentkit.encoders import runtime
from agentkit.encoders.forward import TorchEngine, load_forward
from agentkit.encoders.loading import locate, quiet_transformers
from agentkit.encoders.presets import preset
from agentkit.encoders.runtime import converter
from agentkit.machine import thread_count
from agentkit.scoring.quantization import unit
from tests.support import tiny_text

PAIRS = [
    ("What is the rent?", "The rent is due monthly."),
    ("What about pets?", "No pets are allowed. " * 9),
    ("Keys?", "The door is green."),
]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime.cache, "cache_folder", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def classifier(folder, kind="bert", seed=0, **settings):
    """A tiny classifier whose weights are large enough for every part of it to matter."""
    tiny_text.encoder(folder)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, **settings}
    config = transformers.AutoConfig.for_model(
        kind, **sizes, vocab_size=200, num_attention_heads=2, num_labels=3, initializer_range=0.1
    )
    torch.manual_seed(seed)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    with quiet_transformers():
        model.save_pretrained(folder)
    return model


def logits(folder):
    forward = load_forward(str(folder), "logits", device="cpu")
    return forward.logits(forward.tokenizer.encode_batch(PAIRS))


def plain(model, pair):
    ids, types = torch.tensor([pair.ids]), torch.tensor([pair.type_ids])
    with torch.inference_mode():
        return model(input_ids=ids, token_type_ids=types).logits[0].numpy()


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_logits_are_those_of_transformers(tmp_path, cache, each_runtime, kind):
    model = classifier(tmp_path / "model", kind)
    forward = load_forward(str(tmp_path / "model"), "logits", device="cpu")
    assert not isinstance(forward.engine, TorchEngine)
    # RoBERTa takes a token of id 1 for padding, and that is this vocabulary's unknown word.
    pairs = forward.tokenizer.encode_batch(PAIRS)
    assert all(1 not in pair.ids for pair in pairs)
    expected = [plain(model, pair) for pair in pairs]
    np.testing.assert_allclose(forward.logits(pairs), expected, atol=0.03)


def test_another_architecture_is_converted_once(tmp_path, cache, monkeypatch):
    relative = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 16}
    model = classifier(tmp_path / "model", "deberta-v2", pooler_hidden_size=64, **relative)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(logits, [tmp_path / "model"] * 2)
    monkeypatch.delattr(converter, "_convert")
    forward = load_forward(str(tmp_path / "model"), "logits", device="cpu")
    assert not isinstance(forward.engine, TorchEngine)
    assert np.array_equal(first, second)
    expected = [plain(model, pair) for pair in forward.tokenizer.encode_batch(PAIRS)]
    np.testing.assert_allclose(first, expected, atol=0.03)


def test_a_trace_that_holds_only_for_its_example_is_refused(cache):
    def run(model, rows):
        return model(rows) if len(rows) == 2 else -model(rows)

    examples = [(np.ones((count, 4), np.float32),) for count in (2, 3)]
    assert (
        converter.load_converted([], lambda: torch.nn.Linear(4, 4), run, lambda: examples) is None
    )


def test_the_reranker_agrees_with_float32_alone_and_in_a_batch(each_runtime):
    name = preset("cpu").reranker
    forward = load_forward(name, "logits", device="cpu")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(locate(name)[0])
    pairs = forward.tokenizer.encode_batch(PAIRS)
    together = forward.logits(pairs)
    # ONNX Runtime has one scale for a token, and OpenVINO one for every 64 of its numbers.
    within = 0.1 if each_runtime is runtime.OpenVino else 0.2
    np.testing.assert_allclose(together, [plain(model, pair) for pair in pairs], atol=within)
    assert np.array_equal(together, [forward.logits([pair])[0] for pair in pairs])
    assert forward.logits([]).shape == (0, 1)


def test_token_states_agree_with_float32_alone_and_in_a_batch(each_runtime):
    name = preset("cpu").sentence_model
    forward = load_forward(name, "states", device="cpu")
    exact = load_forward(name, "states", device="cpu", on_torch=True)
    exact.engine.model.float()
    texts = [pair.ids for pair in forward.tokenizer.encode_batch(PAIRS)]

    def states(model, texts):
        found = {}
        for batch, tables in model.inputs(texts):
            found |= dict(zip(batch, model.engine(*tables), strict=True))
        return np.concatenate([found[at][: len(text)] for at, text in enumerate(texts)])

    together = states(forward, texts)
    assert np.array_equal(together, np.concatenate([states(forward, [text]) for text in texts]))
    assert (unit(together) * unit(states(exact, texts))).sum(axis=1).mean() > 0.995


@pytest.mark.parametrize(
    ("abilities", "expected"),
    [
        ({"haswell"}, runtime.OnnxRuntime),
        ({"haswell", "skylake"}, runtime.OnnxRuntime),
        ({"haswell", "alder"}, runtime.OpenVino),
        ({"haswell", "skylake", "icelake"}, runtime.OpenVino),
        ({"neon", "neonsdot"}, runtime.OpenVino),
    ],
)
def test_x86_without_vnni_gets_the_runtime_that_has_int8_for_it(monkeypatch, abilities, expected):
    has = {name: name in abilities for name in runtime.numkong.get_capabilities()}
    monkeypatch.setattr(runtime.numkong, "get_capabilities", lambda: has)
    assert runtime.best_runtime(384) is expected
    assert runtime.best_runtime(768) is runtime.OpenVino


def test_a_model_is_converted_once_for_each_revision(tmp_path, cache, each_runtime, monkeypatch):
    classifier(tmp_path / "model")
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(logits, [tmp_path / "model"] * 3)
    assert all(np.array_equal(first, other) for other in others)
    assert len(list(cache.glob("*.blob"))) == 1
    with monkeypatch.context() as patch:
        patch.delattr(runtime, "build")
        assert np.array_equal(logits(tmp_path / "model"), first)
    classifier(tmp_path / "model", seed=1)
    assert not np.allclose(logits(tmp_path / "model"), first, atol=0.03)


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, cache, each_runtime):
    classifier(tmp_path / "model")
    expected = logits(tmp_path / "model")
    [file] = cache.glob("*.blob")
    whole = file.read_bytes()
    for damaged in (b"", whole[:-99], whole[:999] + bytes(9999) + whole[999 + 9999 :]):
        file.unlink()
        file.write_bytes(damaged)
        assert np.array_equal(logits(tmp_path / "model"), expected)
        assert file.read_bytes() != damaged
    shutil.rmtree(cache)
    cache.touch()
    assert np.array_equal(logits(tmp_path / "model"), expected)


def test_encoding_needs_no_torch_no_network_and_no_telemetry():
    name = preset("cpu").sentence_model
    locate(name)
    program = f"""
import sys
events = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo")
                 and events.append(event))
from agentkit.encoders.sentences import load_sentence_encoder
from agentkit.scoring.quantization import quantize
vectors = load_sentence_encoder({name!r}, device="cpu").encode_queries(["rent"])
quantize(vectors).cosines(vectors)
unwanted = {{"torch", "transformers", "openvino_telemetry", "huggingface_hub.hf_api"}}
print(events, unwanted & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[] set()\n", done.stderr


def test_a_snapshot_that_lost_a_file_is_asked_for_again(tmp_path, monkeypatch):
    snapshot = tmp_path / "hub" / "models--a--b" / "snapshots" / ("c" * 40)
    asked = []

    def download(name, **options):
        asked.append(name)
        snapshot.mkdir(parents=True, exist_ok=True)
        for file in ("model.safetensors", "modules.json"):
            (snapshot / file).touch()
        return snapshot

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
    assert locate("a/b", snapshot.name) == locate("a/b", snapshot.name) == (snapshot, "c" * 40)
    assert len(asked) == 1
    (snapshot / "modules.json").unlink()
    locate("a/b", snapshot.name)
    assert len(asked) == 2


def test_the_thread_count_follows_openmp(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "")
    cores = thread_count()
    for value, expected in (("3", 3), ("5,1", 5), ("0", cores), ("many", cores)):
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert thread_count() == expected
