variant: two workers
baseline: slow_loader.json.gz
