"""A SigLIP or CLIP of the real architecture, tiny, and trained for a moment to know colours."""

COLOURS = ["red", "green", "blue", "yellow", "white", "black"]
PHRASES = ["{}", "a {} picture", "a photo of a {} square", "which page is {} ?"]


def build(folder, kind="siglip"):
    """Save it to `folder`, which is returned. "a red picture" is nearest to a red image."""
    import torch
    import transformers
    from PIL import Image
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    from agentkit.encoders.loading import quiet_transformers

    words = ["<unk>", "</s>", *sorted({*COLOURS, *" ".join(PHRASES).split()})]
    plain = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    plain.pre_tokenizer = pre_tokenizers.Whitespace()
    plain.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=plain, pad_token="</s>")
    sizes = {"hidden_size": 32, "intermediate_size": 64}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    marks = {"eos_token_id": 1, "pad_token_id": 1, "bos_token_id": None}
    if kind == "siglip":
        processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    else:
        processor = transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    torch.manual_seed(0)
    with quiet_transformers():
        config = transformers.AutoConfig.for_model(
            kind,
            text_config={**sizes, **marks, "vocab_size": len(words), "max_position_embeddings": 16},
            vision_config={**sizes, "image_size": 32, "patch_size": 16},
        )
        model = transformers.AutoModel.from_config(config)
        texts = [phrase.format(colour) for phrase in PHRASES for colour in COLOURS]
        tokens = tokenizer(texts, padding="max_length", max_length=16, return_tensors="pt")
        pixels = processor([Image.new("RGB", (32, 32), c) for c in COLOURS], return_tensors="pt")
        wanted = torch.eye(len(COLOURS)).repeat(len(PHRASES), 1)
        optimizer = torch.optim.Adam(model.parameters(), 0.003)
        for _ in range(80):
            found = model(input_ids=tokens.input_ids, **pixels)
            optimizer.zero_grad()
            (found.text_embeds @ found.image_embeds.T - wanted).square().mean().backward()
            optimizer.step()
        for part in (model, tokenizer, processor):
            part.save_pretrained(folder)
    return folder
