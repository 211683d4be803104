baseline: ../unoptimised.json.gz
