variant: KV cache
