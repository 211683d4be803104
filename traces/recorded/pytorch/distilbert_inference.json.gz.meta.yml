model: DistilBERT
variant: inference, 128 tokens
