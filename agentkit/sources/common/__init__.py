"""What the readers of every format share: blocks, sentences, tables and offsets."""
