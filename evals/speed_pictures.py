"""The rows of speed.py that time the image model."""

import numpy as np
from chunk_recipe import MODELS, precisions
from measuring import Table, in_turns
from PIL import Image
from speed_samples import Sample
from speed_searching import _peak_memory, _python

from agentkit.encoders.images import ImageTextEncoder
from agentkit.encoders.loading import locate, quiet_transformers
from agentkit.encoders.presets import PICTURE_MODEL

BATCH = 4


def pictures(options, scratch):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    samples = [
        Sample(options, name, 1e6 * options.size) for name in ("coco-photos", "opencqa-charts")
    ]
    files = [path for sample in samples for path in sample.files]
    images = [Image.open(path).convert("RGB") for path in files[: len(files) // BATCH * BATCH]]
    texts = [text for sample in samples for text in sample.texts]
    table = Table(
        "Encoding a picture",
        f"`{PICTURE_MODEL}` on {len(images)} photographs and charts, {BATCH} at a time, "
        f"resizing included. The last column compares the vectors, and the best picture for each "
        f"of {len(texts)} questions. On a CPU our weights are int8, which needs VNNI to be faster.",
        "Beside float32",
    )
    encoder, folder = (
        ImageTextEncoder(PICTURE_MODEL, device=options.device),
        locate(PICTURE_MODEL)[0],
    )
    engines, queries = (
        {"agentkit": encoder.encode_images},
        {"agentkit": encoder.encode_texts(texts)},
    )
    for dtype in precisions(options):
        with quiet_transformers():
            model = AutoModel.from_pretrained(folder, dtype=dtype).to(options.device)
            processor = AutoImageProcessor.from_pretrained(folder)

        @torch.inference_mode()
        def features(encode, inputs):
            found = encode(inputs.to(options.device)).pooler_output.float().cpu()
            return torch.nn.functional.normalize(found).numpy()

        def peer(batch, model=model, processor=processor):
            pixels = processor(batch, return_tensors="pt").pixel_values
            return features(model.get_image_features, pixels)

        tokens = torch.from_numpy(np.stack([encoder._tokens(text) for text in texts]))
        engines[dtype], queries[dtype] = peer, features(model.get_text_features, tokens)
    times = in_turns(engines, [images[at : at + BATCH] for at in range(0, len(images), BATCH)])
    vectors = {name: np.concatenate(found) for name, (_, found) in times.items()}
    best = {name: (queries[name] @ vectors[name].T).argmax(axis=1) for name in times}
    for name, (taken, _) in times.items():
        cosine = (vectors[name] * vectors["float32"]).sum(axis=1).min()
        remark = f"least cosine {cosine:.4f}; {(best[name] == best['float32']).sum()} the same"
        table.add(
            name if name == "agentkit" else f"transformers, {name}",
            taken / BATCH,
            ours=name != "agentkit" and times["agentkit"][0] / BATCH,
            remark=remark * (name != "float32"),
        )
    return table


def picture_search(options, scratch):
    sample = Sample(options, "coco-photos", 1e6 * options.size)
    table = Table(
        "One page search from the shell, with pictures",
        f"A new process each time, on an indexed folder: {sample.description}. Medians of three. "
        "The peer only loads the sentence model and the image model, and searches nothing.",
        "Peak memory",
    )
    loading = "from transformers import AutoModel\n" + "".join(
        f"AutoModel.from_pretrained({name!r}, local_files_only=True)\n"
        for name in (MODELS.sentence_model, PICTURE_MODEL)
    )
    searching = ["-m", "agentkit", "search", sample.texts[0], sample.folder, "--pages"]
    programs = {
        "`agentkit search --pages`": [*searching, "--index", sample.index().path],
        "Loading the models with transformers": ["-c", loading],
    }
    runs = {name: lambda _, each=each: _python(*each) for name, each in programs.items()}
    times = in_turns(runs, range(3))
    ours = times["`agentkit search --pages`"][0]
    for name, (taken, _) in times.items():
        peer = "agentkit" not in name
        table.add(name, taken, ours=peer and ours, remark=_peak_memory(*programs[name]))
    return table
