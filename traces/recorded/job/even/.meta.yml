variant: mended
baseline: ../slow_rank/rank0.json.gz
